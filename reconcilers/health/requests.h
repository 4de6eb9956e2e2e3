// What administrators can ask about health. `machines` are the names of Machines, and those that
// have ended meanwhile are left out.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "reconcilers/context.h"

namespace mgmt {

// Drains the nodes and keeps automation off them for `span`, at most 30 days. Zero ends a hold.
absl::Status HoldMachines(const std::vector<std::string>& machines, absl::Duration span,
                          const std::string& reason, Context& context);

// Lets the nodes in without their gate, and overrules the faults that they have now for as long as
// those last. FAILED_PRECONDITION while a remedy is under way.
absl::Status AdmitMachines(const std::vector<std::string>& machines, Context& context);

// Has the next rung of each machine's repair taken once its jobs have ended, whatever
// `health.repair`, a hold or the brakes say. A replacement still needs a free host.
absl::Status OrderRepairs(const std::vector<std::string>& machines, Context& context);

// Has each agent finish its node's set-up and start slurmd anew, which ends no job.
absl::Status ReconfigureMachines(const std::vector<std::string>& machines, Context& context);

// Lets a ladder that has stopped go on. An empty name stands for every ward.
absl::Status ResumeRepairs(const std::string& ward, Context& context);

// Has each agent run all passive checks. They are done when its HealthReport has the Care's
// `round`.
absl::Status RequestRound(const std::vector<std::string>& machines, Context& context);

// Has active checks run on each node as soon as it is idle. They are done when the Testing no
// longer has `requested_at`. FAILED_PRECONDITION for a node that cannot have them.
struct TestRequest {
  bool single = false;
  bool pair = false;
  // The site's own reservation that the nodes are in.
  std::string reservation;
  std::vector<std::string> excluded_partners;
};
absl::Status RequestTests(const std::vector<std::string>& machines, const TestRequest& request,
                          Context& context);

// Records in each host's history that the cloud has been told that it is bad.
absl::Status NoteReportedBad(const std::vector<std::string>& machines, Context& context);

// Stores a run, and gives its name. It fills in `check.run`, `check.nodes`, `check.gpus_per_node`,
// `cluster`, `shape`, `image` and an empty `partition` from `machines`.
std::string StartRun(v1::CheckRun::Spec spec, Context& context);
void WithdrawRun(const std::string& name, const std::string& why, Context& context);

}  // namespace mgmt
