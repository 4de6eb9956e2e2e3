// Work requests: how the cloud reports on what it does after a call has been answered.
#pragma once

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// `action` is CREATED, UPDATED or DELETED.
WorkRequest& StartWork(Cloud& cloud, const std::string& operation, const Resource& resource,
                       const std::string& action);

// Both leave a finished one as it is. `outcome` is success or a refusal.
void FinishWork(Cloud& cloud, WorkRequest& work, const absl::Status& outcome);
void CancelWork(Cloud& cloud, WorkRequest& work);

}  // namespace mgmt::emulator
