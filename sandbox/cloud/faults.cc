#include "sandbox/cloud/faults.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "absl/time/clock.h"
#include "base/status.h"
#include "base/text.h"
#include "sandbox/cloud/api.h"
#include "sandbox/cloud/hosts.h"
#include "sandbox/cloud/lifecycle.h"
#include "sandbox/cloud/sets/scaling.h"

namespace mgmt::emulator {
namespace {

struct FaultKind {
  const char* name;
  const char* keys;
  const char* summary;
  // What happens at the moment when it is set, if anything.
  absl::Status (*act)(Cloud&, const Fault&) = nullptr;
};

absl::Status ClearFaults(Cloud& cloud, const Fault&) {
  cloud.faults.Clear();
  ReleaseHeldInstances(cloud);
  for (Fabric& fabric : cloud.fabrics) SetFreeHosts(cloud, fabric, Fabric::kTrays);
  ReleaseHeldSets(cloud);
  return {};
}

absl::Status TerminateNode(Cloud& cloud, const Fault& fault) {
  ASSIGN_OR_RETURN(Instance* const instance, FindLiveInstance(cloud, fault.Text("node", "")));
  Terminate(cloud, *instance);
  return {};
}

absl::Status LimitFabricHosts(Cloud& cloud, const Fault& fault) {
  const auto free = static_cast<size_t>(fault.Number("free"));
  if (free > Fabric::kTrays) {
    return absl::InvalidArgumentError(absl::StrCat("a fabric has only ", Fabric::kTrays, " hosts"));
  }
  const std::string id = fault.Text("fabric", "*");
  if (id != "*" && cloud.fabrics.Find(id) == nullptr) {
    return absl::InvalidArgumentError("there is no fabric " + id + "; `resources` lists them");
  }
  for (Fabric& fabric : cloud.fabrics) {
    if (id == "*" || id == fabric.id) SetFreeHosts(cloud, fabric, free);
  }
  return {};
}

absl::Status ExpireRetryTokens(Cloud& cloud, const Fault&) {
  cloud.retry_tokens.clear();
  return {};
}

absl::Status ExpireSessionTokens(Cloud& cloud, const Fault& fault) {
  cloud.auth.ExpireSessions();
  if (fault.Text("rotate", "") == "true") cloud.auth.RotateIdentity();
  return {};
}

constexpr FaultKind kFaultKinds[] = {
    {"clear", "", "turns every fault off", ClearFaults},

    {"no-capacity", "shape= [ad=] [after=] [fault-domain=] [preemptible=] [reservation=]",
     "launches, of members too, get \"Out of host capacity.\" once `after` have been admitted"},
    {"service-limit", "shape= instances= [ad=] [ocpus=] [memory=]",
     "LimitExceeded past this many instances in a domain; the Limits API shows it"},
    {"quota", "shape= instances=", "QuotaExceeded past this many instances in a compartment"},
    {"subnet-full", "[subnet=] [free=]",
     "only `free` addresses are left; other launches are accepted and end TERMINATED"},
    {"preempt", "node=", "terminates the instance with this display name, OCID or address",
     TerminateNode},
    {"terminate", "node=", "the same, for a member or any other instance", TerminateNode},
    {"boot-hang", "[image=]", "instances become RUNNING, but their machines never start"},
    {"slow-terminate", "seconds=",
     "instances stay TERMINATING this long, and their set or compute cluster refuses deletion"},
    {"second-vnic", "", "new instances get a second VNIC, and attachments are listed shuffled"},
    {"reuse-addresses", "", "a launch gets the lowest free address, even one just released"},

    {"slow-scaling", "seconds=", "a set launches its new members this long after the call"},
    {"cluster-network-hangs", "[name=] [count=]",
     "new cluster networks stay PROVISIONING, with no members"},
    {"cluster-network-fails", "[name=] [count=]",
     "new cluster networks end TERMINATED, with a failed work request"},
    {"fabric-hosts", "free= [fabric=]",
     "only this many of a fabric's hosts are free now; its other empty ones are in repair",
     LimitFabricHosts},
    {"no-topology", "", "the metadata service has no rdmaTopologyData"},
    {"import-fails", "", "imported images end DELETED, with a failed work request"},
    {"dns-fails", "[count=] [after=] [change=]",
     "`count` patches of records (default all) get 503; change=ADD or REMOVE picks those with one"},

    {"throttle", "rate= [operation=]", "calls past this many a second get 429"},
    {"error", "operation= status= [count=] [code=] [message=] [after=] [acted=]",
     "fails `count` calls (default all) after `after` good ones; acted=true carries them out"},
    {"lose-reply", "operation= [count=] [after=]",
     "carries out `count` calls (default 1), then closes the connection"},
    {"delay-reply", "operation= seconds= [count=] [after=]",
     "carries out `count` calls (default all), and answers late"},
    {"clock-skew", "seconds=", "the cloud's clock is this far ahead, or behind if negative"},
    {"expire-retry-tokens", "", "forgets every retry token now", ExpireRetryTokens},
    {"expire-session-tokens", "[lifetime=] [rotate=]",
     "ends every session now; new ones last `lifetime` seconds; rotate=true renews certificates",
     ExpireSessionTokens},

    {"page-size", "max=", "no page has more items"},
    {"empty-pages", "", "an empty page comes before each page, and after the last"},
    {"hide-new", "seconds= [percent=]", "new instances are missing from GET and from lists"},
    {"hide-addresses", "seconds= [percent=]", "new instances are listed without an address"},
    {"hide-terminated", "", "TERMINATED instances are gone from lists, and give 404"},

    // What Oracle does not document, and a client must get right either way.
    {"token-replays-failure", "", "a retry token repeats its refusal instead of trying again"},
    {"token-ignores-body", "", "a retry token with another body gets the first reply, not 409"},
    {"no-work-request-header", "", "replies have no opc-work-request-id"},
    {"no-retry-after", "", "a 429 has no Retry-After"},
    {"empty-error-bodies", "", "errors have only their HTTP status"},
    {"etag-conflict", "", "NoEtagMatch comes with 409 instead of 412"},
    {"mixed-case-states", "", "work requests say InProgress instead of IN_PROGRESS, and so on"},
    {"merge-tags", "", "an update adds to the tags instead of replacing them"},
    {"busy-while-provisioning", "", "terminating an instance that is PROVISIONING gets 409"},
    {"hold-hostnames", "seconds=", "a terminated instance's hostname label stays taken this long"},
    {"pool-refills", "", "a pool or cluster network replaces a lost member by itself"},
    {"memory-cluster-shrinks", "", "a GPU memory cluster's size drops when a member is terminated"},
    {"hide-deleted", "", "sets and compute clusters that end are gone from lists, and give 404"},
    {"template-in-use", "", "deleting an instance configuration that a set uses gets 409"},
    {"dns-batch", "max=", "a patch with more records than this gets 400"},
    {"dns-remove-matches-ttl", "", "a REMOVE that gives another TTL than the record's leaves it"},
};

struct KeyRange {
  double min = 0;
  double max = 1e9;
  bool whole = true;
};

const std::map<std::string, KeyRange>& NumericKeys() {
  static const std::map<std::string, KeyRange> kKeys = {{"after", {}},
                                                        {"count", {}},
                                                        {"instances", {}},
                                                        {"free", {}},
                                                        {"max", {1}},
                                                        {"ocpus", {1}},
                                                        {"memory", {1}},
                                                        {"percent", {0, 100}},
                                                        {"status", {400, 599}},
                                                        {"lifetime", {1}},
                                                        {"rate", {0, 1e9, false}},
                                                        {"seconds", {0, 1e9, false}}};
  return kKeys;
}

// The keys that say what a fault applies to.
FaultSettings Selectors(FaultSettings settings) {
  std::erase_if(settings, [](const auto& entry) {
    return NumericKeys().contains(entry.first) || entry.first == "rotate";
  });
  return settings;
}

absl::Status CheckKnown(absl::string_view what, const std::string& word,
                        const std::vector<std::string>& known) {
  if (std::ranges::count(known, word) > 0) return {};
  const std::string nearest = NearestSpelling(word, known);
  return absl::InvalidArgumentError(absl::StrCat(
      "unknown ", what, " '", word, "'", nearest.empty() ? "" : "; did you mean " + nearest + "?"));
}

absl::Status CheckFaultValue(const std::string& fault, const std::string& key,
                             const std::string& value) {
  if (const auto found = NumericKeys().find(key); found != NumericKeys().end()) {
    KeyRange range = found->second;
    if (fault == "clock-skew") range.min = -range.max;
    double number = 0;
    if (absl::SimpleAtod(value, &number) && number >= range.min && number <= range.max &&
        (!range.whole || number == std::floor(number))) {
      return {};
    }
    return absl::InvalidArgumentError(absl::StrCat(key, " must be a ", range.whole ? "whole " : "",
                                                   "number from ", range.min, " to ", range.max));
  }
  std::vector<std::string> known;
  if (key == "preemptible" || key == "acted" || key == "rotate") {
    known = {"true", "false"};
  } else if (key == "change") {
    known = {"ADD", "REMOVE"};
  } else if (key == "shape") {
    for (const Shape& shape : Shapes()) known.push_back(shape.name);
  } else if (key == "operation") {
    known = {"*"};
    for (const Operation& operation : Operations()) known.emplace_back(operation.name);
  } else {
    return {};
  }
  return CheckKnown(absl::StrCat("value of ", key), value, known);
}

absl::Status CheckFaultSettings(const FaultKind& kind, const FaultSettings& settings) {
  std::vector<std::string> keys;
  std::string missing;
  for (absl::string_view word : absl::StrSplit(kind.keys, ' ', absl::SkipEmpty())) {
    const bool optional = absl::ConsumePrefix(&word, "[");
    keys.emplace_back(word.substr(0, word.find('=')));
    if (!optional && !settings.contains(keys.back())) missing = keys.back();
  }
  for (const auto& [key, value] : settings) {
    RETURN_IF_ERROR(CheckKnown("key", key, keys));
    RETURN_IF_ERROR(CheckFaultValue(kind.name, key, value));
  }
  return missing.empty() ? absl::OkStatus() : absl::InvalidArgumentError(missing + "= is missing");
}

}  // namespace

std::string Fault::Text(const std::string& key, const std::string& otherwise) const {
  const auto found = settings.find(key);
  return found == settings.end() ? otherwise : found->second;
}

double Fault::Number(const std::string& key, double otherwise) const {
  double number = 0;
  return absl::SimpleAtod(Text(key, ""), &number) ? number : otherwise;
}

bool Fault::Strikes() {
  const double usual_count = name == "lose-reply" ? 1 : std::numeric_limits<double>::infinity();
  const double past = ++tally - Number("after");
  return past > 0 && past <= Number("count", usual_count);
}

bool Fault::Hides(size_t serial, absl::Time launched) const {
  const auto percent = static_cast<size_t>(Number("percent", 100));
  return launched >= since && absl::Now() < launched + Seconds() &&
         serial * percent % 100 < percent;
}

void FaultSet::Add(Fault fault) {
  std::erase_if(faults_, [&](const Fault& old) {
    return old.name == fault.name && Selectors(old.settings) == Selectors(fault.settings);
  });
  faults_.push_back(std::move(fault));
}

std::vector<Fault*> FaultSet::Matching(absl::string_view name, const FaultSettings& facts) {
  std::vector<Fault*> found;
  for (Fault& fault : faults_) {
    const auto fits = [&](const auto& fact) {
      const std::string wanted = fault.Text(fact.first, "*");
      return wanted == "*" || wanted == fact.second;
    };
    if (fault.name == name && std::ranges::all_of(facts, fits)) found.push_back(&fault);
  }
  return found;
}

Fault* FaultSet::Find(absl::string_view name, const FaultSettings& facts) {
  const std::vector<Fault*> found = Matching(name, facts);
  return found.empty() ? nullptr : found.front();
}

Fault* FaultSet::Strike(absl::string_view name, const FaultSettings& facts) {
  Fault* first = nullptr;
  for (Fault* fault : Matching(name, facts)) {
    if (fault->Strikes() && first == nullptr) first = fault;
  }
  return first;
}

absl::Status ApplyFault(Cloud& cloud, const std::string& name, const FaultSettings& settings) {
  std::vector<std::string> names;
  for (const FaultKind& kind : kFaultKinds) names.emplace_back(kind.name);
  RETURN_IF_ERROR(CheckKnown("fault", name, names));
  const FaultKind& kind = kFaultKinds[std::ranges::find(names, name) - names.begin()];
  const std::string usage(absl::StripSuffix(absl::StrCat(name, " ", kind.keys), " "));
  RETURN_IF_ERROR(Annotate(CheckFaultSettings(kind, settings), usage));
  Fault fault{.name = name, .settings = settings, .since = absl::Now()};
  if (kind.act != nullptr) RETURN_IF_ERROR(kind.act(cloud, fault));
  cloud.faults.Add(std::move(fault));
  return {};
}

std::vector<FaultHelp> DescribeFaults() {
  std::vector<FaultHelp> help;
  for (const FaultKind& kind : kFaultKinds) help.push_back({kind.name, kind.keys, kind.summary});
  return help;
}

}  // namespace mgmt::emulator
