// What the parts of a rollout share.
#pragma once

#include "reconcilers/health/care.h"
#include "reconcilers/rollout/rollout.h"

namespace mgmt {

inline bool HasRenewal(const v1::Machine& machine) { return CareOf(machine).has_renewal(); }
inline const v1::Renewal& RenewalOf(const v1::Machine& machine) {
  return CareOf(machine).renewal();
}
inline v1::Renewal& MutableRenewal(v1::Machine& machine) {
  return *MutableCare(machine).mutable_renewal();
}
// Whether a rollout has changed the machine, or may have, and it has yet to be admitted.
inline bool IsHalfRenewed(const v1::Machine& machine) {
  const v1::Renewal::Step step = RenewalOf(machine).step();
  return step != v1::Renewal::UNTOUCHED && step != v1::Renewal::ADMITTED;
}

inline bool IsOver(const v1::Rollout& rollout) {
  return rollout.state() == v1::Rollout::FINISHED || rollout.state() == v1::Rollout::CANCELLED;
}

v1::Rollout::Disk DiskOf(const v1::Offer& offer);
// Their listings do not count.
inline bool IsSameDisk(const v1::Rollout::Disk& left, const v1::Rollout::Disk& right) {
  return left.image() == right.image() && left.size_gb() == right.size_gb();
}

// The machine's place in a rollout, as it is now.
v1::Rollout::Node RolloutNodeOf(const v1::Machine& machine);

// Why the rollout may not take the machine now, as in "is held". Null if it may.
const char* ObstacleTo(const v1::Machine& machine, const v1::Rollout::Spec& spec, const View& view);

// For a machine whose Claim is idle.
void BeginSwap(v1::Machine& machine, const v1::Rollout::Disk& disk, Context& context);

}  // namespace mgmt
