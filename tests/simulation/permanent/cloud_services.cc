// The cloud's calls that only permanent clusters make, scale sets aside.
#include "absl/strings/str_cat.h"
#include "tests/simulation/cloud_model.h"

namespace mgmt::simulation {

std::optional<int> CloudWorld::FreeHosts(const v1::Offer& offer) const {
  const auto pool_of = [](const v1::Offer& each) -> const std::string& {
    return each.fabric().empty() ? each.shape() : each.fabric();
  };
  const auto total = hosts.find(pool_of(offer));
  if (total == hosts.end()) return std::nullopt;
  int left = total->second;
  for (const auto& [id, record] : records_) {
    left -= record.ended_at > timeline_.now() && pool_of(record.offer) == total->first;
  }
  return std::max(left, 0);
}

std::string CloudWorld::SetOn(const std::string& fabric) const {
  for (const auto& [id, set] : sets.all()) {
    if (set.offer.fabric() == fabric && set.phase != v1::ScaleSetState::ENDED) return id;
  }
  return "";
}

Reply CloudWorld::Handle(const ListFabrics&, const std::any&) {
  std::vector<v1::Fabric> fabrics;
  for (const auto& [name, total] : hosts) {
    if (!name.starts_with(kFabricPrefix)) continue;
    v1::Offer offer;
    offer.set_fabric(name);
    v1::Fabric& fabric = fabrics.emplace_back();
    fabric.set_id(name);
    fabric.set_unused(SetOn(name).empty());
    fabric.set_state(fabric.unused() ? "AVAILABLE" : "OCCUPIED");
    fabric.set_health("HEALTHY");
    fabric.set_hosts(total);
    fabric.set_free_hosts(FreeHosts(offer).value_or(0));
  }
  return Outcome(std::move(fabrics));
}

Reply CloudWorld::Handle(const ReadCapacity& read, const std::any&) {
  const std::optional<int> left = FreeHosts(read.offer);
  v1::Capacity capacity;
  capacity.set_available(left != 0);
  if (left) capacity.set_free_hosts(*left);
  return Outcome(std::move(capacity));
}

Reply CloudWorld::Handle(const RenameInstance& rename, const std::any&) {
  if (!Visible(rename.instance_id)) return Outcome(NoSuchInstance());
  Record& record = records_.at(rename.instance_id);
  hooks_.touching(record);
  record.instance.display_name = rename.name;
  return Outcome(Succeeded{});
}

Reply CloudWorld::Handle(const TagInstance& tag, const std::any&) {
  if (!Visible(tag.instance_id)) return Outcome(NoSuchInstance());
  Record& record = records_.at(tag.instance_id);
  Instance& instance = record.instance;
  if (!instance.controller_id.empty() && instance.controller_id != kControllerId) {
    return Outcome(Failure{Failure::Kind::kInvalid, "it has another controller's id"});
  }
  const bool ours = !tag.cluster.empty();
  if (ours || !instance.controller_id.empty()) hooks_.tagging(record, ours);
  journal_.Log(absl::StrCat("cloud: ", instance.id, ours ? " gets" : " loses", " our tags"));
  instance.controller_id = ours ? kControllerId : "";
  instance.adopted = ours;
  instance.cluster = tag.cluster;
  instance.scale_set = ours ? tag.scale_set : "";
  instance.node = ours ? tag.node : "";
  if (!ours) instance.machine = instance.instance_type = "";
  return Outcome(Succeeded{});
}

Reply CloudWorld::Handle(const RebootInstance& reboot, const std::any&) {
  if (!Visible(reboot.instance_id)) return Outcome(NoSuchInstance());
  if (tokens_.contains(reboot.retry_token)) return Outcome(Succeeded{});
  const Record& record = records_.at(reboot.instance_id);
  if (!record.instance.live() || record.instance.state == Instance::State::kProvisioning) {
    return Outcome(Failure{Failure::Kind::kUnavailable, "the instance is not running"});
  }
  tokens_[reboot.retry_token] = reboot.instance_id;
  hooks_.rebooting(record);
  Reboot(reboot.instance_id);
  return Outcome(Succeeded{});
}

Reply CloudWorld::Handle(const ReportBadHost& report, const std::any&) {
  if (!Visible(report.instance_id)) return Outcome(NoSuchInstance());
  hooks_.touching(records_.at(report.instance_id));
  records_.at(report.instance_id).reported_bad = true;
  return Outcome(Succeeded{});
}

void CloudWorld::Reboot(const std::string& id) {
  Record& record = records_.at(id);
  journal_.Log("cloud: " + id + " reboots");
  record.instance.state = Instance::State::kRunning;
  hooks_.halted(record);
  const bool slow = Bites(faults.slow_reboot, "slow reboot");
  timeline_.After(slow ? timeline_.Seconds(300, 900) : boot_time,
                  [this, &record, reboots = ++record.reboots] {
                    const bool runs = record.instance.state == Instance::State::kRunning;
                    if (runs && record.reboots == reboots) hooks_.booted(record);
                  });
}

Reply CloudWorld::Handle(const PatchDns& patch, const std::any&) {
  if (Bites(faults.fail_dns, "failed DNS patch")) {
    return Outcome(Failure{Failure::Kind::kUnavailable, "the zone is busy"});
  }
  for (const PatchDns::Record& record : patch.remove) {
    const auto found = dns.find({patch.zone_id, record.domain, record.address});
    if (found == dns.end()) continue;
    if (found->second.planted) journal_.Violation(record.domain + " is not ours to remove");
    journal_.Log(absl::StrCat("dns: ", record.domain, " loses ", record.address));
    dns.erase(found);
  }
  for (const PatchDns::Record& record : patch.add) {
    journal_.Log(absl::StrCat("dns: ", record.domain, " gets ", record.address));
    dns[{patch.zone_id, record.domain, record.address}] = {patch.ttl, timeline_.now()};
  }
  return Outcome(Succeeded{});
}

}  // namespace mgmt::simulation
