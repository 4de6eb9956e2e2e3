#include "tests/sandbox/cloud/sets.h"

namespace mgmt::emulator::test {

std::string IdOf(const Answer& answer) {
  INFO(answer.text);
  REQUIRE(answer.status == 200);
  return answer.body["id"];
}

json Metal(const std::string& shape) { return {{"shape", shape}, {"shapeConfig", nullptr}}; }

Answer TryTemplate(Rig& rig, const json& patch) {
  return rig.Post(
      kTemplates,
      {{"compartmentId", kCompartment},
       {"source", "NONE"},
       {"instanceDetails", {{"instanceType", "compute"}, {"launchDetails", LaunchBody(patch)}}}});
}

Set::Set(Rig& rig, const std::string& collection, int size, const json& patch) : rig_(rig) {
  json launch = Metal(collection == kRacks ? kGb200 : kH100);
  launch["freeformTags"]["owner"] = "test";
  launch["metadata"]["user_data"] = "IyE=";
  configuration = IdOf(TryTemplate(rig, launch));
  const json members = {{"instanceConfigurationId", configuration}, {"size", size}};
  const json placement = {{"availabilityDomain", kDomain}, {"primarySubnetId", kSubnet}};
  json body = {{"compartmentId", kCompartment}, {"displayName", "train"}};
  if (collection == kNetworks) {
    body["instancePools"].push_back(members);
    body["placementConfiguration"] = placement;
  } else if (collection == kPools) {
    body.update(members);
    body["placementConfigurations"].push_back(placement);
  } else {
    body["availabilityDomain"] = kDomain;
    body["computeClusterId"] = compute_cluster = IdOf(rig.Post(kComputeClusters, body));
    body.update(members);
  }
  body.merge_patch(patch);
  created = rig.Post(collection, body);
  if (created.status != 200) return;
  pool_path = path = collection + "/" + IdOf(created);
  if (collection == kNetworks)
    pool_path = kPools + "/" + created.body["instancePools"][0].value("id", "");
}

bool Set::Reaches(const std::string& state) const {
  return Eventually([&] { return Read().value("lifecycleState", "") == state; });
}

bool Set::Settles() const { return Reaches(compute_cluster.empty() ? "RUNNING" : "ACTIVE"); }

Ids Set::Members() const {
  const bool rack = !compute_cluster.empty();
  Ids ids;
  for (const json& page :
       rig_.Pages(path + "/instances" + (rack ? "?" : kInCompartment + "&") + "sortOrder=ASC")) {
    for (const json& member : rack ? page.at("items") : page) {
      if (member.at(rack ? "lifecycleState" : "state") != (rack ? "TERMINATING" : "Terminating")) {
        ids.push_back(member.value("id", ""));
      }
    }
  }
  return ids;
}

Answer Set::Resize(int size, const Pairs& headers) const {
  return rig_.Send({"PUT", pool_path, json{{"size", size}}.dump(), headers});
}

Answer Set::Detach(const std::string& member, json fields) const {
  fields["instanceId"] = member;
  return rig_.Post(pool_path + "/actions/detachInstance", fields);
}

std::string Set::LastError() const {
  const std::string id = pool_path.substr(pool_path.rfind('/') + 1);
  const json work =
      rig_.Get("/20160918/workRequests" + kInCompartment + "&resourceId=" + id).body.at(0);
  if (work["status"] != "FAILED") return "";
  return rig_.Get("/20160918/workRequests/" + work.value("id", "") + "/errors")
      .body.at(0)
      .value("message", "");
}

}  // namespace mgmt::emulator::test
