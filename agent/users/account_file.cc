#include "agent/users/account_file.h"

#include <unistd.h>

#include <algorithm>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/steps/disk.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::users {

absl::Status ReplaceSystemFile(const std::string& path, const std::string& content, mode_t mode,
                               const std::function<absl::Status(const std::string&)>& accept) {
  ASSIGN_OR_RETURN(const std::string target, steps::FollowLinks(path));
  ASSIGN_OR_RETURN(steps::FileState state, steps::Inspect(target));
  if (state.kind == steps::FileState::Kind::kMissing) {
    state = {
        .kind = steps::FileState::Kind::kRegular, .mode = mode, .uid = geteuid(), .gid = getegid()};
  }
  state.content = content;
  return steps::Replace(target, state, [&](const std::string& candidate) {
    return accept ? accept(candidate) : absl::OkStatus();
  });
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
