#include <grp.h>
#include <pwd.h>

#include <cerrno>
#include <vector>

#include "daemon/config/users/people.h"

namespace mgmt::config {
namespace {

// What `take` makes of the entry that getpwnam_r or one of its kin finds.
template <typename Result, typename Entry, typename Key, typename Take>
Result AskNss(int (*ask)(Key, Entry*, char*, size_t, Entry**), Key key, const Take& take) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(4096);
  while (ask(key, &entry, buffer.data(), buffer.size(), &found) == ERANGE) {
    buffer.resize(buffer.size() * 2);
  }
  return found == nullptr ? Result() : Result(take(entry));
}

}  // namespace

ControllerNames SystemNames() {
  using Id = std::optional<int64_t>;
  ControllerNames names;
  names.users.id_of = [](const std::string& name) {
    return AskNss<Id>(getpwnam_r, name.c_str(), [](const passwd& it) { return it.pw_uid; });
  };
  names.users.name_of = [](uid_t id) {
    return AskNss<std::string>(getpwuid_r, id, [](const passwd& it) { return it.pw_name; });
  };
  names.groups.id_of = [](const std::string& name) {
    return AskNss<Id>(getgrnam_r, name.c_str(), [](const group& it) { return it.gr_gid; });
  };
  names.groups.name_of = [](gid_t id) {
    return AskNss<std::string>(getgrgid_r, id, [](const group& it) { return it.gr_name; });
  };
  return names;
}

}  // namespace mgmt::config
