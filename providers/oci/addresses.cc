// An instance carries no address. Attachments give its VNICs, and a subnet's private IPs give
// theirs, so the cost is in pages and not in instances.
#include <arpa/inet.h>

#include <algorithm>
#include <map>
#include <set>

#include "providers/oci/operations.h"

namespace mgmt::oci {
namespace {

struct Attachment {
  std::string instance;
  // Empty while it is attaching or detaching.
  std::string vnic;
  std::string subnet;
};

// The address of a VNIC or private IP, when it is marked as the primary one.
std::optional<std::string> PrimaryAddress(const Json& object, const char* key) {
  const std::string address = TextOf(object, key);
  in_addr parsed;
  if (Member(object, "isPrimary") != true || inet_pton(AF_INET, address.c_str(), &parsed) != 1) {
    return std::nullopt;
  }
  return address;
}

Next ListAttachments(const ListAddresses& effect, Then<Attachment> then) {
  const std::vector<std::string>& ids = effect.instance_ids;
  const std::string only_instance = ids.size() == 1 ? ids.front() : "";
  return List<Attachment>(
      {.call = {.operation = "ListVnicAttachments",
                .region = effect.scope.region,
                .path = "/vnicAttachments",
                .query = {{"compartmentId", effect.scope.project}, {"instanceId", only_instance}},
                .instance = only_instance},
       .pick = [wanted = std::set(ids.begin(), ids.end())](
                   const Json& row) -> std::optional<Attachment> {
         const std::string instance = TextOf(row, "instanceId");
         const std::string state = StateOf(row);
         if (!wanted.contains(instance) || state == "DETACHED") return std::nullopt;
         return Attachment{instance, state == "ATTACHED" ? TextOf(row, "vnicId") : "",
                           TextOf(row, "subnetId")};
       },
       .then = std::move(then)});
}

// Reads one instance's VNICs until one says that it is the primary.
Next FindPrimaryVnic(const std::string& region, std::vector<Attachment> candidates,
                     const Then<Address>& then) {
  if (candidates.empty()) return then({});
  const Attachment asked = candidates.front();
  candidates.erase(candidates.begin());
  return Do({.call = {.operation = "GetVnic",
                      .region = region,
                      .path = "/vnics/" + UrlEscape(asked.vnic),
                      .instance = asked.instance},
             .on_success =
                 [=](const HttpReply& reply) {
                   const auto address = PrimaryAddress(ParseJson(reply.body), "privateIp");
                   if (!address) return FindPrimaryVnic(region, candidates, then);
                   return then({Address{asked.instance, *address, asked.subnet}});
                 },
             // A VNIC that is new, or has just gone, must not cost the others their addresses.
             .on_failure = [=](const Failure& failure, int status) -> Next {
               if (status != 404) return failure;
               return FindPrimaryVnic(region, candidates, then);
             }});
}

Task<Address> ByVnic(const std::string& region, const std::vector<Attachment>& candidates) {
  return [=](const Then<Address>& then) { return FindPrimaryVnic(region, candidates, then); };
}

// For instances that have one VNIC each, all in one subnet.
Task<Address> BySubnet(const std::string& region, const std::vector<Attachment>& attachments) {
  const auto instance_by_vnic = std::make_shared<std::map<std::string, std::string>>();
  for (const Attachment& each : attachments) (*instance_by_vnic)[each.vnic] = each.instance;
  const Call call{.operation = "ListPrivateIps",
                  .region = region,
                  .path = "/privateIps",
                  .query = {{"subnetId", attachments.front().subnet}}};
  const auto pick = [instance_by_vnic, subnet = attachments.front().subnet](
                        const Json& row) -> std::optional<Address> {
    const auto owner = instance_by_vnic->find(TextOf(row, "vnicId"));
    const auto address = PrimaryAddress(row, "ipAddress");
    if (owner == instance_by_vnic->end() || !address) return std::nullopt;
    return Address{owner->second, *address, subnet};
  };
  return [=](const Then<Address>& then) { return List<Address>({call, pick, then}); };
}

std::vector<Task<Address>> PlanLookups(const ListAddresses& effect,
                                       const std::vector<Attachment>& attachments) {
  std::map<std::string, std::vector<Attachment>> by_instance;
  for (const Attachment& each : attachments) by_instance[each.instance].push_back(each);

  std::vector<Task<Address>> lookups;
  std::map<std::string, std::vector<Attachment>> by_subnet;
  for (auto& [instance, own] : by_instance) {
    // Only a VNIC itself says whether it is the primary, so any doubt means asking it.
    const bool plain = own.size() == 1 && std::ranges::count(effect.subnets, own[0].subnet) > 0;
    std::erase_if(own, [](const Attachment& each) { return each.vnic.empty(); });
    if (own.empty()) continue;
    if (plain) {
      by_subnet[own[0].subnet].push_back(own[0]);
    } else {
      lookups.push_back(ByVnic(effect.scope.region, own));
    }
  }
  for (const auto& [subnet, members] : by_subnet) {
    lookups.push_back((members.size() == 1 ? ByVnic : BySubnet)(effect.scope.region, members));
  }
  return lookups;
}

}  // namespace

Next LocateInstances(const Scope& scope, const std::vector<std::string>& ids, Then<Address> then) {
  return ListAttachments({scope, {}, ids}, [scope, then = std::move(then)](
                                               const std::vector<Attachment>& attachments) {
    std::set<std::string> subnets;
    for (const Attachment& each : attachments) subnets.insert(each.subnet);
    subnets.erase("");
    const ListAddresses everywhere{scope, {subnets.begin(), subnets.end()}};
    return InTurn<Address>(PlanLookups(everywhere, attachments), then);
  });
}

Next Begin(const ListAddresses& effect, Context&) {
  if (effect.instance_ids.empty()) return ListAddresses::Result();
  return ListAttachments(effect, [effect](const std::vector<Attachment>& attachments) {
    return InTurn<Address>(PlanLookups(effect, attachments),
                           [](const std::vector<Address>& found) -> Next {
                             ListAddresses::Result addresses;
                             for (const Address& each : found)
                               addresses.emplace(each.instance, each.address);
                             return addresses;
                           });
  });
}

}  // namespace mgmt::oci
