// What the scenarios on permanent clusters share.
#pragma once

#include "tests/fixture/permanent_site.h"
#include "tests/scenarios/scenario.h"

namespace mgmt::testing {

// Says that the test is skipped where it is not so.
bool TakesPermanentNodes(const Sandbox& box);

// Such as "22.05". Releases compare as text.
std::string SlurmRelease(const Sandbox& box);

// The names of the nodes that the job has.
Words NodesOfJob(const Sandbox& box, const std::string& job);

// The address of each name in the zone.
std::multimap<std::string, std::string> ZoneRecords(const Sandbox& box);

}  // namespace mgmt::testing
