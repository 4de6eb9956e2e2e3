// What healthy machines have and reach, by shape.
#pragma once

#include <string>
#include <vector>

#include "mgmt/v1/health_spec.pb.h"

namespace mgmt::config {

// The built-in values, with the site's over them. A shape that is not built in has only its GPUs.
v1::Expected ExpectedOf(const std::string& shape, const v1::HealthSpec& health);

std::vector<std::string> BuiltInShapes();

// nvidia, amd or empty.
const char* GpuVendorOf(const v1::Expected& expected);

// Whether its racks share GPU memory between hosts.
inline bool IsRackScale(const std::string& shape) { return shape.starts_with("BM.GPU.GB"); }

}  // namespace mgmt::config
