// The section `setup` after a small fleet, as the daemon reads and compiles it.
#pragma once

#include <string>
#include <vector>

#include "daemon/site/host.h"
#include "tests/daemon/config/fixture.h"

namespace mgmt::testing {

// The steps start on line 16. The queue cpu has the type flex, and `more` follows them.
inline std::string WithSteps(const std::string& steps, const std::string& more = "") {
  return absl::StrCat(config::kSmallFile, "setup:\n", steps, "\n", more);
}

inline Host FlexHost(const std::string& shape = "VM.Standard.E5.Flex") {
  return {Host::Role::kCompute, "Cpu-1", "flex", "cpu", "", shape};
}

inline v1::HostPlan CompiledPlan(const std::string& file, const Host& host = FlexHost(),
                                 const Resources& resources = {}, v1::HostPlan plan = {}) {
  AddSetupSteps(config::Accepted(file).site, host, resources, plan);
  return plan;
}

inline std::vector<std::string> StepNames(const v1::HostPlan& plan) {
  std::vector<std::string> names;
  for (const v1::HostStep& step : plan.steps()) names.push_back(step.name());
  return names;
}

}  // namespace mgmt::testing
