// Steps for the text of a section `slurm`.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "providers/slurm/roles/controller_steps.h"
#include "tests/support/testing.h"

namespace mgmt::testing::roles {

using Names = std::vector<std::string>;
using Settings = std::map<std::string, std::string>;

// `keys` are the section's lines without their indentation. The first is line 2 of site.yaml.
absl::StatusOr<v1::Site> ReadSlurm(const std::string& keys);

// A controller with its files in a folder of its own.
struct Controller {
  Controller();

  // Writes a file and gives its path.
  std::string File(const std::string& name, const std::string& content) const;
  absl::StatusOr<slurm::ControllerSteps> Steps(const std::string& keys,
                                               const std::string& running_keys = "") const;
  v1::HostPlan Node(const std::string& keys, bool login = false) const;

  TempDir dir;
  Settings conf = {{"SlurmUser", "slurm"}, {"StateSaveLocation", "/var/spool/slurmctld"}};
  slurm::ControllerFacts facts;
};

template <typename Steps>
Names NamesOf(const Steps& steps) {
  Names names;
  for (const v1::HostStep& step : steps) names.push_back(step.name());
  return names;
}

template <typename Steps>
v1::HostStep Named(const Steps& steps, const std::string& name) {
  for (const v1::HostStep& step : steps) {
    if (step.name() == name) return step;
  }
  FAIL("there is no step " << name);
  return {};
}

// By path.
Settings FilesOf(const v1::HostStep& step);
// Those of the step's last script.
Settings VariablesOf(const v1::HostStep& step);
const v1::HostAction::Script& LastScriptOf(const v1::HostStep& step);

}  // namespace mgmt::testing::roles
