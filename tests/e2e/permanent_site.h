// A site with one permanent type of each form, for the tests of the cluster commands.
#pragma once

#include <string>

#include "tests/e2e/helpers.h"

namespace mgmt::testing::permanent {

// The queue "compute" has the types plain, pool, rdma, network and gb; "burst" has on-demand nodes;
// "front" is a login type. It declares no cluster. `plain` overrides keys of that type.
std::string SiteText(Keys plain = {});
inline constexpr char kZoneText[] =
    "dns: {zone_id: ocid1.dns-zone.oc1.phx.aaaaaaaaexample, domain: hpc.local}\n";

// Runs `mgmt` with the words of `line`, which are parted by single spaces.
Output Try(const Sandbox& box, const std::string& line);
// It must succeed. Returns its standard output.
std::string Do(const Sandbox& box, const std::string& line);
Json Query(const Sandbox& box, const std::string& line);
// It must end with this code and name the cause.
void CheckRefused(const Sandbox& box, const std::string& line, const std::string& cause,
                  int exit_code = 1);

// One key of each object.
Words Column(const Json& objects, const std::string& key);
// The cluster's nodes, with all their fields.
Json NodesOf(const Sandbox& box, const std::string& cluster);
// `mgmt-sandbox resources`.
Json CloudResources(const Sandbox& box);

// Checks that the cloud has nothing of ours, that it never chose an instance to end, and that
// `mgmt` agrees.
void CheckNothingIsLeft(const Sandbox& box);

}  // namespace mgmt::testing::permanent
