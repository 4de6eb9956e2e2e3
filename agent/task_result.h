// The answer to a NodeTask that runs no command of its caller's.
#pragma once

#include "absl/status/status.h"
#include "base/text.h"
#include "mgmt/v1/agent.pb.h"

namespace mgmt::agent {

inline v1::NodeTaskResult TaskResultOf(const absl::Status& status, v1::NodeTaskResult result = {}) {
  result.set_outcome(status.ok()                        ? v1::NodeTaskResult::EXITED
                     : absl::IsDeadlineExceeded(status) ? v1::NodeTaskResult::TIMED_OUT
                                                        : v1::NodeTaskResult::FAILED);
  result.set_error(OneLine(status.message()));
  return result;
}

}  // namespace mgmt::agent
