// The file system as it would be with some files replaced.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace mgmt::slurm {

class Overlay {
 public:
  // Without `content`, the file is gone.
  void Put(const std::string& path, std::optional<std::string> content);
  void Link(const std::string& path, const std::string& target);

  // As ReadFile.
  absl::StatusOr<std::string> Read(const std::string& path, size_t limit = 64 << 20) const;
  // The canonical path that this one leads to, which need not exist.
  std::string Resolve(const std::string& path) const;
  // A link counts, whatever it points to.
  bool Exists(const std::string& path) const;

 private:
  // By path, with the folder made canonical.
  std::map<std::string, std::optional<std::string>> files_;
  std::map<std::string, std::string> links_;
};

}  // namespace mgmt::slurm
