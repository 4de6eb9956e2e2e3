// The cluster file's `health`, with its defaults, as it holds for one machine.
#pragma once

#include <string>

#include "reconcilers/view.h"

namespace mgmt {

// Whether its agent is asked to check it.
bool IsChecked(const v1::Machine& machine, const View& view);
v1::Gate GateOf(const v1::Machine& machine, const View& view);
bool RepairsByItself(const v1::Machine& machine, const View& view);
bool IsSkipped(const std::string& check, const v1::Machine& machine, const View& view);

// Empty where the section has none for the type.
const v1::HealthSpec::ForType& HealthOfType(const std::string& instance_type, const View& view);
const v1::Hardware& HardwareOf(const v1::Machine& machine, const View& view);

// The name of its Ward.
std::string WardOf(const v1::Machine& machine);
bool IsInWard(const v1::Machine& machine, const std::string& ward);
// The partition in which the active checks of a permanent type with GPUs run.
inline std::string CheckPartitionOf(const std::string& instance_type) {
  return instance_type + "-healthcheck";
}
// The reservation that keeps users' jobs off a cluster's nodes while they are tested for admission.
inline std::string GateReservationOf(const std::string& cluster) { return "mgmt-admit-" + cluster; }

inline bool IsAtGate(const SlurmNode& node, const std::string& cluster) {
  return node.reservation == GateReservationOf(cluster);
}

// Such as "reset the GPUs".
const char* RemedyWords(v1::Remedy remedy);

}  // namespace mgmt
