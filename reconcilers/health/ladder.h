// Which remedy comes next, by what a host has been through.
#pragma once

#include "absl/time/time.h"
#include "mgmt/v1/care.pb.h"

namespace mgmt {

// A fault that is back within this time has outlasted what was done about it.
inline constexpr absl::Duration kRelapse = absl::Hours(24);

// For a fault in a repair that began at `since`. `is_new` says that the machine has never been in
// service, so that whatever its host was given back for counts too.
v1::Remedy NextRemedy(const v1::Finding& fault, const v1::HostRecord& host, absl::Time since,
                      bool is_new);

// Whether it is a fault of the hardware that the host had shortly before this launch.
bool CameWithHost(const v1::Finding& fault, const v1::HostRecord& host, absl::Time launched_at);

}  // namespace mgmt
