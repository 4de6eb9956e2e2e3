// What can be wrong with a simulated host.
#pragma once

#include <string>

#include "absl/time/time.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::simulation {

struct Defect {
  enum class Kind { kApplicationXid, kFabricManager, kHungGpu, kOffTheBus, kSlowGpu, kSlowLink };
  Kind kind;
  // The lowest rung that ends it. Nothing ends it for REPLACE.
  v1::Remedy cure;
  absl::Time since;

  // The lowest gate that shows it.
  v1::Gate shown_by() const;
  v1::Finding finding() const;
};

}  // namespace mgmt::simulation
