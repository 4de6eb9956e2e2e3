#include "agent/hosts_file.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "agent/block.h"
#include "agent/names.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent {
namespace {

constexpr char kBlockBegin[] = "# BEGIN mgmt-agent: this block is overwritten\n";
constexpr char kBlockEnd[] = "# END mgmt-agent\n";

bool IsIpAddress(const std::string& text) {
  in6_addr parsed;
  return text.find('\0') == std::string::npos && (inet_pton(AF_INET, text.c_str(), &parsed) == 1 ||
                                                  inet_pton(AF_INET6, text.c_str(), &parsed) == 1);
}

// In place, because the file may be either end of a bind mount, which a rename would not reach.
absl::Status RewriteBlock(const std::string& path, absl::string_view lines) {
  const std::string context = "cannot write " + path;
  const Fd file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0644));
  if (!file.valid() || flock(file.get(), LOCK_EX) != 0) return SystemError(context);
  ASSIGN_OR_RETURN(const std::string before, ReadFile(path));
  const std::string after = WithBlock(before, {.begin = kBlockBegin, .end = kBlockEnd}, lines);
  if (after == before) return absl::OkStatus();
  const off_t size = static_cast<off_t>(after.size());
  // A full disk is found before any line has moved.
  if (fallocate(file.get(), FALLOC_FL_KEEP_SIZE, 0, size) != 0 && errno == ENOSPC) {
    return SystemError(context);
  }
  RETURN_IF_ERROR(Annotate(WriteAll(file.get(), after), context));
  return ftruncate(file.get(), size) == 0 ? absl::OkStatus() : SystemError(context);
}

}  // namespace

absl::Status UpdateHostsFile(const std::string& path, const v1::HostTable& table) {
  if (path == "none") return absl::OkStatus();
  absl::Status first_bad;
  std::string lines;
  for (const v1::HostTable::Host& host : table.hosts()) {
    const std::string& alternate = host.alternate_name();
    if (IsPlainName(host.name()) && (alternate.empty() || IsPlainName(alternate)) &&
        IsIpAddress(host.address())) {
      absl::StrAppend(&lines, host.address(), " ", host.name(), alternate.empty() ? "" : " ",
                      alternate, "\n");
    } else {
      first_bad.Update(absl::InvalidArgumentError(
          absl::StrCat("left out the host '", OneLine(host.name(), 80), "' at '",
                       OneLine(host.address(), 80), "': not a valid name and address")));
    }
  }
  RETURN_IF_ERROR(RewriteBlock(path, lines));
  return first_bad;
}

void ObeyHostTable(const std::string& path, const v1::HostTable& table) {
  const absl::Status status = UpdateHostsFile(path, table);
  if (!status.ok()) log::Error("the hosts file is not up to date", {{"cause", status.message()}});
}

}  // namespace mgmt::agent
