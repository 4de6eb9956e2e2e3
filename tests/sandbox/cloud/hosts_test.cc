// The metadata service knows a caller by its address, so these tests hand it requests directly.
#include <set>

#include "sandbox/cloud/catalog/images.h"
#include "sandbox/cloud/fabrics.h"
#include "sandbox/cloud/launch.h"
#include "sandbox/cloud/lifecycle.h"
#include "sandbox/cloud/metadata.h"
#include "sandbox/cloud/network.h"
#include "tests/sandbox/cloud/sets.h"

namespace mgmt::emulator::test {
namespace {

struct BareCloud {
  BareCloud() {
    AddDomain(cloud, kDomain);
    AddImage(cloud, kImage, "");
    Must(AddSubnet(cloud, kSubnet, "", true));
  }

  Instance& Add(const json& patch) { return *Must(Launch(cloud, LaunchBody(patch), nullptr)); }
  HttpReply Ask(const Instance& instance, const std::string& path) {
    return ServeMetadata(cloud, {.method = "GET",
                                 .path = "/opc/v2/" + path,
                                 .headers = {{"authorization", "Bearer Oracle"}},
                                 .caller_address = instance.vnics.front()->address});
  }

  Cloud cloud{Options()};
};

TEST_CASE("Four RDMA hosts span two leaves, and a freed host is used again") {
  BareCloud bare;
  const auto fact = [&](const Instance& instance, const std::string& name) {
    const HttpReply reply = bare.Ask(instance, "host/rdmaTopologyData/" + name);
    REQUIRE(reply.status == 200);
    return reply.body;
  };
  std::multiset<std::string> leaves;
  std::set<std::string> hosts;
  std::set<std::string> blocks;
  Instance* last = nullptr;
  for (int count = 0; count < 4; ++count) {
    last = &bare.Add(Metal(kH100));
    leaves.insert(fact(*last, "customerLocalBlock"));
    hosts.insert(fact(*last, "customerHostId"));
    blocks.insert(fact(*last, "customerNetworkBlock"));
  }
  CHECK(leaves.count(*leaves.begin()) == 2);
  CHECK(leaves.count(*leaves.rbegin()) == 2);
  CHECK(hosts.size() == 4);
  CHECK(blocks.size() == 1);
  CHECK(bare.Ask(*last, "instance/id").body == last->id);
  const std::string host = fact(*last, "customerHostId");
  Terminate(bare.cloud, *last);
  CHECK(fact(bare.Add(Metal(kH100)), "customerHostId") == host);
}

TEST_CASE("A host that was tagged unhealthy comes back only when a fault says so") {
  BareCloud bare;
  json tagged = Metal(kH100);
  tagged["definedTags"]["ComputeInstanceHostActions"]["CustomerReportedHostStatus"] = "unhealthy";
  const auto next_host = [&] {
    Instance& instance = bare.Add(tagged);
    Terminate(bare.cloud, instance);
    return instance.host;
  };
  const size_t first = next_host();
  Must(ApplyFault(bare.cloud, "bad-host-returns", {}));
  const size_t second = next_host();
  CHECK(second != first);
  CHECK(next_host() == second);
}

TEST_CASE("A virtual machine has no host, and a plain one no RDMA topology") {
  BareCloud bare;
  CHECK(bare.Ask(bare.Add(json::object()), "host/").status == 404);
  const json plain = json::parse(bare.Ask(bare.Add(Metal("BM.Standard.E5.192")), "host/").body);
  CHECK(plain.value("rackId", "").size() == 64);
  CHECK(!plain.contains("rdmaTopologyData"));
  Must(ApplyFault(bare.cloud, "no-topology", {}));
  CHECK(bare.Ask(bare.Add(Metal(kH100)), "host/rdmaTopologyData").status == 404);
}

}  // namespace
}  // namespace mgmt::emulator::test
