// Files of lines with fields between colons, such as /etc/passwd.
#pragma once

#include <sys/types.h>

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace mgmt::agent::users {

// Replaces the file durably. One that exists keeps its owner, mode and SELinux label, and a new one
// gets `mode`. `accept`, if given, sees the candidate's path first.
absl::Status ReplaceSystemFile(
    const std::string& path, const std::string& content, mode_t mode,
    const std::function<absl::Status(const std::string& candidate)>& accept = nullptr);

// Lines that are not changed are written back exactly as they were.
class AccountFile {
 public:
  // The first field is its name.
  using Row = std::vector<std::string>;

  // A file that is missing has no rows, and is never written.
  static absl::StatusOr<AccountFile> Read(const std::string& path);

  bool exists() const { return exists_; }
  // Some may be empty.
  const std::vector<Row>& rows() const { return rows_; }
  // Null if there is none. It is valid until the next Put.
  const Row* Find(const std::string& name) const;
  void Put(Row row);
  void Erase(const std::string& name);

  bool changed() const { return exists_ && changed_; }
  absl::Status Save() const;

 private:
  std::string path_;
  bool exists_ = false;
  bool changed_ = false;
  std::vector<Row> rows_;
  // The rows from here on are new.
  size_t rows_read_ = 0;
  std::map<std::string, size_t> by_name_;
};

// Empty for a field that the row lacks.
inline std::string FieldOf(const AccountFile::Row& row, size_t index) {
  return index < row.size() ? row[index] : "";
}

// Lines in which the agent notes what it has done to the host. They are kept beside the files that
// they describe, so that an image of the host has both.
absl::StatusOr<std::vector<std::string>> ReadRecord(const std::string& path);
absl::Status WriteRecord(const std::string& path, const std::vector<std::string>& lines);

}  // namespace mgmt::agent::users
