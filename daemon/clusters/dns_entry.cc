// A further name for a node is an alias in the cluster file's `dns` section.
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "base/status.h"
#include "daemon/clusters/census.h"
#include "daemon/clusters/node_actions.h"
#include "daemon/nodes/selector.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/dns.h"

namespace mgmt::clusters {
namespace {

constexpr absl::Duration kRecordWait = absl::Seconds(20);

// Fills in the record that the edit leads to.
absl::Status PutAlias(const v1::AddDnsEntryRequest& request, const View& view, v1::DnsSpec& dns,
                      v1::AddDnsEntryResponse& record) {
  if (dns.zone_id().empty()) {
    return absl::FailedPreconditionError(
        "no zone is declared; give the cluster file a `dns` section with zone_id and domain");
  }
  v1::NodeSelector selector;
  selector.set_nodes(request.node());
  ASSIGN_OR_RETURN(const Machines machines, SelectNodes(selector, view, /*tenancy=*/""));
  if (machines.size() != 1) {
    return absl::InvalidArgumentError(
        absl::StrCat("--nodes must name one node, and names ", machines.size()));
  }
  const v1::Machine& machine = *machines.front();
  if (!HasDnsName(machine) || IsEnding(machine)) {
    return absl::FailedPreconditionError(LabelOf(machine) + " has no address yet, or is ending");
  }
  const std::string own = absl::AsciiStrToLower(machine.spec().node());
  const std::string typed = request.name().empty() ? own : absl::AsciiStrToLower(request.name());
  const std::string name(absl::StripSuffix(absl::StripSuffix(typed, "."), "." + dns.domain()));
  record.set_domain(absl::StrCat(name, ".", dns.domain()));
  record.set_address(machine.status().address());
  if (name == own) return absl::OkStatus();
  bool is_taken = false;
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& other) {
    is_taken |= &other != &machine && IsStaying(other) &&
                (absl::EqualsIgnoreCase(other.spec().node(), name) ||
                 absl::EqualsIgnoreCase(other.spec().alternate_name(), name));
  });
  if (is_taken) return absl::AlreadyExistsError(name + " is the name of another node");
  auto& aliases = *dns.mutable_aliases();
  const auto old = std::ranges::find_if(
      aliases, [&](const v1::DnsAlias& each) { return absl::EqualsIgnoreCase(each.name(), name); });
  v1::DnsAlias& alias = old == aliases.end() ? *aliases.Add() : *old;
  alias.set_name(name);
  alias.set_node(machine.spec().node());
  return absl::OkStatus();
}

bool IsWritten(const v1::AddDnsEntryResponse& wanted, const View& view) {
  bool written = false;
  view.All<v1::DnsRecord>().ForEach([&](const std::string&, const v1::DnsRecord& record) {
    written |= record.status().ttl() > 0 && record.spec().domain() == wanted.domain() &&
               record.spec().address() == wanted.address();
  });
  return written;
}

}  // namespace

absl::StatusOr<v1::AddDnsEntryResponse> NameInDns(const Caller& caller,
                                                  const v1::AddDnsEntryRequest& request) {
  v1::AddDnsEntryResponse record;
  const auto edit = [&](v1::ClusterFile& file) {
    return PutAlias(request, caller.snapshot()->view, *file.mutable_dns(), record);
  };
  RETURN_IF_ERROR(caller.parts.applier.Edit(edit, {}, caller.actor).status());
  const auto is_written = [&](const Snapshot& now) { return IsWritten(record, now.view); };
  if (caller.parts.loop.WaitUntil(is_written, kRecordWait)) return record;
  const std::string error = caller.snapshot()->view.controller().status().dns_error();
  return absl::AbortedError(absl::StrCat("the name is stored, and mgmtd keeps trying to write it: ",
                                         error.empty() ? "see `mgmt status`" : error));
}

}  // namespace mgmt::clusters
