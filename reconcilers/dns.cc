#include "reconcilers/dns.h"

#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace mgmt {
namespace {

constexpr size_t kRecordsPerPatch = 500;
// A zone that is no longer declared, and not found so often in a row, is taken to be deleted.
constexpr int kMissesOfOldZone = 10;

std::string RecordName(const std::string& zone, const PatchDns::Record& record) {
  return absl::StrCat(zone, " ", record.domain, " ", record.address);
}

// By their names as resources.
using WantedRecords = std::map<std::string, PatchDns::Record>;

void AddRecord(const v1::DnsSpec& dns, const std::string& host, const v1::Machine& machine,
               WantedRecords& records) {
  if (host.empty() || !HasDnsName(machine)) return;
  PatchDns::Record record{absl::AsciiStrToLower(absl::StrCat(host, ".", dns.domain())),
                          machine.status().address()};
  records[RecordName(dns.zone_id(), record)] = record;
}

WantedRecords RecordsWanted(const v1::DnsSpec& dns, const View& view) {
  WantedRecords records;
  if (dns.zone_id().empty()) return records;
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    AddRecord(dns, machine.spec().node(), machine, records);
    AddRecord(dns, machine.spec().alternate_name(), machine, records);
  });
  for (const v1::DnsAlias& alias : dns.aliases()) {
    for (const v1::Machine* machine : view.MachinesOf(alias.node())) {
      AddRecord(dns, alias.name(), *machine, records);
    }
  }
  return records;
}

void SetTtl(v1::DnsRecord record, int ttl, Context& context) {
  record.mutable_status()->set_ttl(ttl);
  context.Put(std::move(record));
}

void TakePatch(const Result<PatchDns>& reply, Context& context) {
  const View& view = context.view;
  const PatchDns& patch = *reply.effect;
  const bool zone_is_gone = reply.failure && reply.failure->kind == Failure::Kind::kNotFound &&
                            reply.failures >= kMissesOfOldZone &&
                            patch.zone_id != view.controller().spec().dns().zone_id();
  const bool done = reply.value || zone_is_gone;
  v1::Controller controller = view.controller();
  controller.mutable_status()->set_dns_error(done ? "" : reply.failure->message);
  context.Put(std::move(controller));
  context.WakeAt(context.now);
  if (!done) return;
  for (const PatchDns::Record& added : patch.add) {
    const auto* record = view.Find<v1::DnsRecord>(RecordName(patch.zone_id, added));
    if (record) SetTtl(*record, patch.ttl, context);
  }
  for (const PatchDns::Record& removed : patch.remove) {
    const auto* record = view.Find<v1::DnsRecord>(RecordName(patch.zone_id, removed));
    if (record) context.Remove(*record);
  }
}

}  // namespace

void ReconcileDns(Context& context) {
  const View& view = context.view;
  for (const auto& reply : context.Results<PatchDns>()) return TakePatch(reply, context);
  if (context.InFlight<PatchDns>()) return;
  const v1::DnsSpec& dns = view.controller().spec().dns();
  const int ttl = std::max(1, dns.ttl());
  const WantedRecords wanted = RecordsWanted(dns, view);

  std::map<std::string, PatchDns> patches;
  // Returns null once the zone's patch is full.
  const auto patch_for = [&](const std::string& region, const std::string& zone) {
    PatchDns& patch = patches.try_emplace(zone, PatchDns{{region, ""}, zone, ttl}).first->second;
    return patch.add.size() + patch.remove.size() < kRecordsPerPatch ? &patch : nullptr;
  };
  view.All<v1::DnsRecord>().ForEach([&](const std::string& name, const v1::DnsRecord& record) {
    const v1::DnsRecord::Spec& spec = record.spec();
    PatchDns* patch = wanted.contains(name) ? nullptr : patch_for(spec.region(), spec.zone_id());
    if (!patch) return;
    patch->remove.push_back({spec.domain(), spec.address()});
    // It may be wanted again before the outcome is known.
    SetTtl(record, 0, context);
  });
  for (const auto& [name, entry] : wanted) {
    if (view.All<v1::DnsRecord>().Get(name).status().ttl() == ttl) continue;
    PatchDns* patch = patch_for(dns.region(), dns.zone_id());
    if (!patch) break;
    patch->add.push_back(entry);
    v1::DnsRecord record;
    record.mutable_meta()->set_name(name);
    record.mutable_spec()->set_region(dns.region());
    record.mutable_spec()->set_zone_id(dns.zone_id());
    record.mutable_spec()->set_domain(entry.domain);
    record.mutable_spec()->set_address(entry.address);
    SetTtl(std::move(record), 0, context);
  }
  if (patches.empty()) {
    v1::Controller controller = view.controller();
    if (controller.status().dns_error().empty()) return;
    controller.mutable_status()->clear_dns_error();
    return context.Put(std::move(controller));
  }
  const auto declared = patches.find(dns.zone_id());
  context.Do(std::move((declared == patches.end() ? patches.begin() : declared)->second));
}

void DisownDnsRecords(const v1::Machine& machine, Context& context) {
  context.view.All<v1::DnsRecord>().ForEach([&](const std::string&, const v1::DnsRecord& record) {
    if (record.spec().address() == machine.status().address()) context.Remove(record);
  });
}

}  // namespace mgmt
