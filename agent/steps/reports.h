// What the daemon is told of steps.
#pragma once

#include <string>

#include "agent/steps/journal.h"
#include "agent/steps/schedule.h"
#include "mgmt/v1/host.pb.h"

namespace mgmt::agent::steps {

// A failure gets the end of the output that the journal has.
v1::StepReport ReportOf(const std::string& name, const Verdict& verdict, const Record& record,
                        Origin origin, const Journal& journal);

// In the order of the plan. If it would be too large for the daemon, later steps lose details.
v1::HostReport ReportOf(const Plan& plan, const Schedule& schedule, const Situation& situation,
                        const Journal& journal);

}  // namespace mgmt::agent::steps
