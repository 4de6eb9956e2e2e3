// Stops buying machines of a type that start but never join.
#pragma once

#include <string>

#include "reconcilers/context.h"

namespace mgmt {

inline bool IsOpen(const v1::Breaker& breaker) { return breaker.has_probe_at(); }

// For an open breaker: why no node of the type starts.
std::string BreakerReason(const v1::InstanceType& type);

// Counts the machine's failure. Returns whether its console output should be kept.
bool RecordFailedBoot(const v1::Machine& machine, const std::string& cause, Context& context);

void RecordConsole(const v1::Machine& machine, const std::string& console, Context& context);

// For a launch whose nodes have all joined. Unless some needed a second try, it closes the breaker.
void RecordWholeLaunch(const v1::Launch& launch, Context& context);

void CloseBreaker(const std::string& instance_type, Context& context);

}  // namespace mgmt
