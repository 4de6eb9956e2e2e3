// PLACEHOLDER
#include "reconcilers/rollout/rollout.h"

namespace mgmt {

void ReconcileRollout(const v1::Rollout&, Context&) {}
void TendRenewal(v1::Machine&, Context&) {}
std::string RenewalClosure(const v1::Machine&) { return "rollout"; }
std::string DescribeRenewal(const v1::Machine&, const View&) { return "rollout"; }

}  // namespace mgmt
