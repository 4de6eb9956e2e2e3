#include "agent/users/account_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::users {
namespace {

bool TakeAttributes(const std::string& original, mode_t mode, int file) {
  struct stat old{};
  if (stat(original.c_str(), &old) != 0) return errno == ENOENT && fchmod(file, mode) == 0;
  if (fchown(file, old.st_uid, old.st_gid) != 0 || fchmod(file, old.st_mode & 07777) != 0) {
    return false;
  }
  constexpr char kLabel[] = "security.selinux";
  char label[1024];
  const ssize_t size = getxattr(original.c_str(), kLabel, label, sizeof label);
  return size <= 0 || fsetxattr(file, kLabel, label, size, 0) == 0 || errno == ENOTSUP;
}

}  // namespace

absl::Status ReplaceSystemFile(const std::string& path, const std::string& content, mode_t mode,
                               const std::function<absl::Status(const std::string&)>& accept) {
  const std::string context = "cannot write " + path;
  // sudo passes over a name with a dot.
  const std::string candidate = path + ".mgmt-new";
  unlink(candidate.c_str());
  const Fd file(open(candidate.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return SystemError(context);
  const absl::Cleanup remove_candidate = [&] { unlink(candidate.c_str()); };
  if (!TakeAttributes(path, mode, file.get())) return SystemError(context);
  RETURN_IF_ERROR(Annotate(WriteAll(file.get(), content), context));
  if (accept) RETURN_IF_ERROR(accept(candidate));
  const Fd folder(open(std::filesystem::path(path).parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  if (fsync(file.get()) != 0 || rename(candidate.c_str(), path.c_str()) != 0 ||
      fsync(folder.get()) != 0) {
    return SystemError(context);
  }
  return absl::OkStatus();
}

absl::StatusOr<AccountFile> AccountFile::Read(const std::string& path) {
  AccountFile file;
  file.path_ = path;
  const absl::StatusOr<std::string> content = ReadFile(path);
  if (absl::IsNotFound(content.status())) return file;
  RETURN_IF_ERROR(content.status());
  file.exists_ = true;
  if (content->empty()) return file;
  for (const absl::string_view line : absl::StrSplit(absl::StripSuffix(*content, "\n"), '\n')) {
    Row row = absl::StrSplit(line, ':');
    if (row.empty()) row.emplace_back();
    file.by_name_.emplace(row[0], file.rows_.size());
    file.rows_.push_back(std::move(row));
  }
  file.rows_read_ = file.rows_.size();
  return file;
}

const AccountFile::Row* AccountFile::Find(const std::string& name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : &rows_[found->second];
}

void AccountFile::Put(Row row) {
  const auto [found, fresh] = by_name_.emplace(row[0], rows_.size());
  if (fresh) rows_.emplace_back();
  if (rows_[found->second] == row) return;
  rows_[found->second] = std::move(row);
  changed_ = true;
}

void AccountFile::Erase(const std::string& name) {
  const auto found = by_name_.find(name);
  if (found == by_name_.end()) return;
  rows_[found->second].clear();
  by_name_.erase(found);
  changed_ = true;
}

absl::Status AccountFile::Save() const {
  if (!changed()) return absl::OkStatus();
  std::string content;
  const auto append = [&](auto from, auto to) {
    for (; from != to; ++from) {
      if (!from->empty()) absl::StrAppend(&content, absl::StrJoin(*from, ":"), "\n");
    }
  };
  // New rows go before those that hand over to NIS.
  const auto added = rows_.begin() + rows_read_;
  const auto nis = std::find_if(rows_.begin(), added,
                                [](const Row& row) { return FieldOf(row, 0).starts_with('+'); });
  append(rows_.begin(), nis);
  append(added, rows_.end());
  append(nis, added);
  return ReplaceSystemFile(path_, content, 0600);
}

absl::StatusOr<std::vector<std::string>> ReadRecord(const std::string& path) {
  const absl::StatusOr<std::string> content = ReadFile(path);
  if (!absl::IsNotFound(content.status())) RETURN_IF_ERROR(content.status());
  const std::string text = content.value_or("");
  return std::vector<std::string>(absl::StrSplit(text, '\n', absl::SkipEmpty()));
}

absl::Status WriteRecord(const std::string& path, const std::vector<std::string>& lines) {
  return WriteFile(path, absl::StrJoin(lines, "\n") + "\n");
}

}  // namespace mgmt::agent::users
