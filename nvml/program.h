// mgmt-nvml as bytes, so that the agent stays one file.
#pragma once

#include "absl/strings/string_view.h"

namespace mgmt::nvml {

absl::string_view Program();

}  // namespace mgmt::nvml
