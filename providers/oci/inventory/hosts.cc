// Hardware that the tenancy has, or could get: fabrics, dedicated hosts and capacity reports.
#include <algorithm>
#include <map>

#include "absl/strings/match.h"
#include "base/digest.h"
#include "base/text.h"
#include "providers/oci/errors.h"
#include "providers/oci/operations.h"
#include "providers/oci/platform.h"
#include "providers/oci/scale_sets/forms.h"
#include "providers/oci/shapes.h"

namespace mgmt::oci {
namespace {

Call TenancyCall(const char* operation, const char* path, const std::string& region,
                 const std::string& zone) {
  return {.operation = operation,
          .region = region,
          .path = path,
          .query = {{"availabilityDomain", zone}},
          .in_tenancy = true};
}

struct DedicatedHost {
  std::string shape;
  std::string fabric;
  std::string state;
  bool healthy = true;
};

// None for a tenancy without dedicated capacity, or a policy that hides it.
Next ListHosts(const std::string& region, const std::string& zone,
               const Then<DedicatedHost>& then) {
  Call call = TenancyCall("ListComputeHosts", "/computeHosts", region, zone);
  call.query["computeHostInSubtree"] = "true";
  const auto pick = [](const Json& row) {
    return DedicatedHost{TextOf(row, "shape"), TextOf(row, "gpuMemoryFabricId"), StateOf(row),
                         TextOf(row, "health") != "UNHEALTHY"};
  };
  return List<DedicatedHost>({std::move(call), pick, then, IfHidden([then] { return then({}); })});
}

v1::Fabric ToFabric(const Json& row) {
  v1::Fabric fabric;
  fabric.set_id(TextOf(row, "id"));
  fabric.set_state(StateOf(row));
  fabric.set_health(TextOf(row, "fabricHealth"));
  fabric.set_hosts(CountOf(row, "totalHostCount"));
  fabric.set_island(TextOf(row, "computeHpcIslandId"));
  fabric.set_network_block(TextOf(row, "computeNetworkBlockId"));
  fabric.set_rail(TextOf(row, "computeLocalBlockId"));
  const bool available = fabric.state() == "AVAILABLE";
  const bool counted = NumberOf(row, "availableHostCount").has_value();
  fabric.set_free_hosts(
      CountOf(row, !counted && available ? "healthyHostCount" : "availableHostCount"));
  fabric.set_unused(available && fabric.health() != "UNHEALTHY" && fabric.free_hosts() > 0);
  return fabric;
}

Next ReadFabrics(const std::string& region, const std::string& zone, const Then<v1::Fabric>& then) {
  return ListRows(
      TenancyCall("ListComputeGpuMemoryFabrics", "/computeGpuMemoryFabrics", region, zone),
      [](const Json&) { return true; },
      [then](const std::vector<Json>& rows) {
        std::vector<v1::Fabric> fabrics;
        for (const Json& row : rows) fabrics.push_back(ToFabric(row));
        return then(fabrics);
      },
      [](const Failure& failure, int) -> Next {
        return WithHint(failure,
                        "check that the IAM policy lets the controller read "
                        "compute-gpu-memory-fabrics in the tenancy");
      });
}

// A fabric's id, and that of the GPU memory cluster on it.
using Occupancy = std::pair<std::string, std::string>;

Task<Occupancy> ReadOccupancy(const SetAddress& set) {
  return [set](const Then<Occupancy>& then) {
    return Do({set.To(set.form->get), [set, then](const HttpReply& reply) {
                 return then(
                     {Occupancy(TextOf(ParseJson(reply.body), "gpuMemoryFabricId"), set.id)});
               }});
  };
}

// A fabric can say AVAILABLE under a set that is new or empty. Of sets in other compartments, only
// its state tells.
Next ListOccupancies(const Scope& scope, const Then<Occupancy>& then) {
  const SetForm* form = FormOf(v1::MEMORY_CLUSTERS);
  Call call = ListSetsCall(*form, scope);
  call.in_tenancy = scope.project.empty();
  const auto complete = [=](const std::vector<Json>& rows) {
    std::vector<Occupancy> listed;
    std::vector<Task<Occupancy>> reads;
    for (const Json& row : rows) {
      const std::string fabric = TextOf(row, "gpuMemoryFabricId");
      if (fabric.empty()) {
        reads.push_back(ReadOccupancy({form, scope, TextOf(row, "id")}));
      } else {
        listed.emplace_back(fabric, TextOf(row, "id"));
      }
    }
    return InTurn<Occupancy>(reads, [=](std::vector<Occupancy> all) {
      all.insert(all.end(), listed.begin(), listed.end());
      return then(all);
    });
  };
  // The policy need not cover the root compartment, where sets are not expected.
  const OnFailure on_failure =
      call.in_tenancy ? IfHidden([then] { return then({}); }) : OnFailure();
  return ListRows(
      call, [](const Json& row) { return PhaseOf(row) != v1::ScaleSetState::ENDED; }, complete,
      on_failure);
}

Next AddHosts(const ListFabrics& effect, const std::vector<v1::Fabric>& fabrics) {
  return ListHosts(effect.scope.region, effect.zone,
                   [fabrics](const std::vector<DedicatedHost>& hosts) -> Next {
                     std::map<std::string, std::map<std::string, int>> states;
                     for (const DedicatedHost& host : hosts) ++states[host.fabric][host.state];
                     std::vector<v1::Fabric> full = fabrics;
                     for (v1::Fabric& fabric : full) {
                       for (const auto& [state, count] : states[fabric.id()])
                         (*fabric.mutable_hosts_by_state())[state] = count;
                     }
                     return full;
                   });
}

// Dedicated hosts can lower the count or give one, but never overrule a refusal.
Next CountHosts(const v1::Offer& offer, const v1::Capacity& reported) {
  if (!absl::StartsWith(offer.shape(), "BM.")) return reported;
  return ListHosts(offer.region(), offer.zone(), [=](std::vector<DedicatedHost> hosts) -> Next {
    std::erase_if(hosts, [&](const DedicatedHost& host) {
      return offer.fabric().empty() ? host.shape != offer.shape() : host.fabric != offer.fabric();
    });
    if (hosts.empty()) return reported;
    int free_hosts = 0;
    v1::Capacity capacity = reported;
    for (const DedicatedHost& host : hosts) {
      if (host.state == "AVAILABLE" && host.healthy) ++free_hosts;
      if (host.state == "REPAIR") capacity.set_hosts_in_repair(capacity.hosts_in_repair() + 1);
    }
    if (reported.has_free_hosts()) free_hosts = std::min(free_hosts, reported.free_hosts());
    capacity.set_free_hosts(reported.available() ? free_hosts : 0);
    capacity.set_available(capacity.free_hosts() > 0);
    return capacity;
  });
}

// A report knows nothing of racks.
Next ReadFabricCapacity(const v1::Offer& offer) {
  return ReadFabrics(
      offer.region(), offer.zone(), [offer](const std::vector<v1::Fabric>& fabrics) -> Next {
        const auto fabric = std::ranges::find(fabrics, offer.fabric(), &v1::Fabric::id);
        if (fabric == fabrics.end()) {
          return Failure{Failure::Kind::kNotFound, OneLine("OCI lists no GPU memory fabric " +
                                                           offer.fabric() + " in " + offer.zone())};
        }
        v1::Capacity capacity;
        capacity.set_verdict(fabric->state());
        capacity.set_free_hosts(fabric->state() == "UNAVAILABLE" ? 0 : fabric->free_hosts());
        capacity.set_available(capacity.free_hosts() > 0);
        return CountHosts(offer, capacity);
      });
}

Call ReportCall(const v1::Offer& offer) {
  Json shape = {{"instanceShape", offer.shape()}};
  SetIfGiven(shape, "faultDomain", offer.fault_domain());
  if (IsFlexible(offer.shape())) shape["instanceShapeConfig"] = ShapeConfig(offer);
  return {.operation = "CreateComputeCapacityReport",
          .region = offer.region(),
          .method = "POST",
          .path = "/computeCapacityReports",
          .body = DumpJson({{"availabilityDomain", offer.zone()},
                            {"shapeAvailabilities", Json::array({shape})}}),
          .retry_token = RandomHex(16),
          .in_tenancy = true};
}

Next TakeReport(const v1::Offer& offer, const Json& report) {
  v1::Capacity capacity;
  // There may be a row for each fault domain.
  for (const Json& row : Member(report, "shapeAvailabilities")) {
    const std::string status = TextOf(row, "availabilityStatus");
    if (!capacity.available()) capacity.set_verdict(status);
    if (status == "AVAILABLE") capacity.set_available(true);
    if (NumberOf(row, "availableCount"))
      capacity.set_free_hosts(capacity.free_hosts() + CountOf(row, "availableCount"));
  }
  if (capacity.verdict().empty()) return UnreadableReply("CreateComputeCapacityReport");
  return CountHosts(offer, capacity);
}

}  // namespace

Next Begin(const ListFabrics& effect, Context&) {
  return ReadFabrics(
      effect.scope.region, effect.zone, [effect](const std::vector<v1::Fabric>& listed) -> Next {
        if (listed.empty()) return listed;
        return ListOccupancies(
            effect.scope, [effect, listed](const std::vector<Occupancy>& taken) -> Next {
              const std::map<std::string, std::string> sets(taken.begin(), taken.end());
              std::vector<v1::Fabric> fabrics = listed;
              for (v1::Fabric& fabric : fabrics) {
                if (!sets.contains(fabric.id())) continue;
                fabric.set_unused(false);
                if (effect.with_hosts) fabric.set_scale_set_id(sets.at(fabric.id()));
              }
              if (effect.with_hosts) return AddHosts(effect, fabrics);
              return fabrics;
            });
      });
}

Next Begin(const ReadCapacity& effect, Context&) {
  if (!effect.offer.fabric().empty()) return ReadFabricCapacity(effect.offer);
  return Do({ReportCall(effect.offer),
             [offer = effect.offer](const HttpReply& reply) {
               return TakeReport(offer, ParseJson(reply.body));
             },
             [](const Failure& failure, int) -> Next {
               return WithHint(failure,
                               "check that the IAM policy lets the controller manage "
                               "compute-capacity-reports in the tenancy");
             }});
}

}  // namespace mgmt::oci
