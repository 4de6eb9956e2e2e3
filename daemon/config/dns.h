// The `dns` section.
#pragma once

#include <functional>
#include <string>

#include "daemon/config/place.h"
#include "mgmt/v1/fleet.pb.h"

namespace mgmt::config {

// With its defaults, and its domain in lower case without a final dot. `is_node` tells the names
// that the file gives to nodes.
v1::DnsSpec CheckedDns(const Place& place, v1::DnsSpec dns,
                       const std::function<bool(const std::string&)>& is_node);

}  // namespace mgmt::config
