// A private temporary folder, which is removed with its content.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <memory>
#include <string>

#include "base/status.h"

namespace mgmt::slurm::changes {

class Scratch {
 public:
  static absl::StatusOr<std::unique_ptr<Scratch>> Make() {
    std::error_code error;
    std::string path = std::filesystem::temp_directory_path(error) / "mgmt-slurm-XXXXXX";
    if (mkdtemp(path.data()) == nullptr) return SystemError("cannot make " + path);
    return std::make_unique<Scratch>(std::move(path));
  }

  explicit Scratch(std::string path) : path_(std::move(path)) {}
  Scratch(const Scratch&) = delete;
  ~Scratch() {
    std::error_code error;
    std::filesystem::remove_all(path_, error);
  }

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  const std::string path_;
};

}  // namespace mgmt::slurm::changes
