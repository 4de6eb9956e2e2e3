// The actions of host.proto, but for files. Those that give a bool tell whether they changed
// anything.
#pragma once

#include "absl/status/statusor.h"
#include "agent/steps/attempt.h"
#include "mgmt/v1/host.pb.h"

namespace mgmt::agent::steps {

absl::StatusOr<bool> MakeFolder(const v1::HostAction::Folder& folder, Attempt& attempt);
absl::StatusOr<bool> EnsureMount(const v1::HostAction::Mount& mount, Attempt& attempt);
absl::StatusOr<bool> ControlService(const v1::HostAction::Service& service, Attempt& attempt);
// Sets `changed` even if it then fails.
absl::Status InstallPackages(const v1::HostAction::Packages& packages, Attempt& attempt,
                             bool& changed);
absl::Status RunScript(const v1::HostAction::Script& script, Attempt& attempt);
absl::Status RunPlaybook(const v1::HostAction::Playbook& playbook, Attempt& attempt);

}  // namespace mgmt::agent::steps
