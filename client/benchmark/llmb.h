// NVIDIA's DGXC benchmarking recipes, through its own programs and as the calling user.
#pragma once

#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/benchmarks.pb.h"

namespace mgmt::client {

// An installation, which NVIDIA's documents call $LLMB_INSTALL.
class Llmb {
 public:
  // `folder` is one, or has one in `install`.
  static absl::StatusOr<Llmb> Open(const std::string& folder);

  const std::string& folder() const { return folder_; }

  // Gives the ids of the jobs. `arguments` are those of `llmb-run submit`.
  absl::StatusOr<std::vector<uint32_t>> Submit(const std::vector<std::string>& arguments) const;

  // All that have left their llmb-config_<id>.yaml.
  std::set<uint32_t> Jobs() const;

  // Its state is pending until the job has ended.
  absl::StatusOr<v1::Benchmark> Read(uint32_t job) const;

 private:
  explicit Llmb(std::string folder) : folder_(std::move(folder)) {}
  absl::StatusOr<std::string> RunLlmb(std::vector<std::string> arguments) const;

  std::string folder_;
};

struct LlmbInstall {
  std::string folder;
  // Of the recipes' Git repository.
  std::string source;
  std::string ref;
  std::vector<std::string> workloads;
  std::string account;
  v1::MeasureResponse::Plan nodes;
};

// Fetches the recipes, and becomes their installer. It returns only with an error.
absl::Status BecomeLlmbInstaller(const LlmbInstall& install);

}  // namespace mgmt::client
