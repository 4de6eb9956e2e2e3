#include "providers/slurm/changes/references.h"

#include <netdb.h>
#include <unistd.h>

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/changes/compare.h"
#include "providers/slurm/changes/trial.h"

namespace mgmt::slurm::changes {
namespace {

// Each key with the type of its plugins.
constexpr std::pair<const char*, const char*> kPluginKeys[] = {
    {"accountingstoragetype", "accounting_storage"},
    {"acctgatherenergytype", "acct_gather_energy"},
    {"acctgatherfilesystemtype", "acct_gather_filesystem"},
    {"acctgatherinterconnecttype", "acct_gather_interconnect"},
    {"acctgatherprofiletype", "acct_gather_profile"},
    {"authalttypes", "auth"},
    {"burstbuffertype", "burst_buffer"},
    {"clifilterplugins", "cli_filter"},
    {"corespecplugin", "core_spec"},
    {"jobcomptype", "jobcomp"},
    {"jobcontainertype", "job_container"},
    {"launchtype", "launch"},
    {"mcsplugin", "mcs"},
    {"mpidefault", "mpi"},
    {"namespacetype", "namespace"},
    {"powerplugin", "power"},
    {"prioritysitefactorplugin", "site_factor"},
    {"prioritytype", "priority"},
    {"proctracktype", "proctrack"},
    {"routeplugin", "route"},
    {"taskplugin", "task"},
};

// The names in lower case, and the places that have them.
using Named = std::map<std::string, std::string>;

std::string Suggestion(const std::string& name, const std::set<std::string>& known) {
  const std::string nearest = NearestSpelling(name, {known.begin(), known.end()});
  return nearest.empty() ? "" : absl::StrCat("; did you mean ", nearest, "?");
}

absl::Status CheckNodeNames(const Plan& plan) {
  const SiteConf& conf = plan.wanted.merged;
  std::set<std::string> known(plan.dynamic_nodes.begin(), plan.dynamic_nodes.end());
  for (const char* key : {"nodename", "nodeset"}) {
    for (const Statement& line : conf.Definitions(key)) {
      ASSIGN_OR_RETURN(const std::vector<std::string> names, ExpandHostlist(line.value));
      known.insert(names.begin(), names.end());
    }
  }
  for (const Statement& line : plan.wanted.base.statements) {
    if (!IsDeclared(line)) continue;
    const bool is_list = line.key == "downnodes" || line.key == "suspendexcnodes";
    for (const std::string& item : SplitList(is_list ? line.value : line.Attribute("nodes"))) {
      for (const std::string& name :
           ExpandHostlist(item.substr(0, item.find(':'))).value_or(std::vector<std::string>())) {
        if (known.contains(name) || absl::EqualsIgnoreCase(name, "ALL")) continue;
        return line.Error(absl::StrCat(name, " is no node or nodeset", Suggestion(name, known)));
      }
    }
  }
  return absl::OkStatus();
}

absl::Status CheckGresTypes(const SiteConf& conf) {
  const std::vector<std::string> types = SplitList(conf.Value("grestypes"));
  for (const Statement& line : conf.statements) {
    if (line.key != "nodename" || !IsDeclared(line)) continue;
    for (const std::string& item : SplitList(line.Attribute("gres"))) {
      const std::string type = item.substr(0, item.find(':'));
      if (std::ranges::count(types, type) > 0) continue;
      return line.Error(absl::StrCat("Slurm would ignore this GRES until GresTypes has ", type));
    }
  }
  return absl::OkStatus();
}

Named QosIn(const SiteConf& conf) {
  Named named;
  for (const Statement& line : conf.statements) {
    for (const char* key : {"qos", "allowqos", "denyqos"}) {
      for (const std::string& name : SplitList(absl::AsciiStrToLower(line.Attribute(key)))) {
        if (name != "all") named.emplace(name, line.where);
      }
    }
  }
  return named;
}

// Those that have a weight, and are not always there.
Named WeightedTres(const SiteConf& conf) {
  const std::set<std::string> built_in = {"cpu",     "mem",     "energy", "node",
                                          "billing", "fs/disk", "vmem",   "pages"};
  Named named;
  for (const Statement& line : conf.statements) {
    const std::string list =
        line.key == "priorityweighttres" ? line.value : line.Attribute("tresbillingweights");
    for (const std::string& item : SplitList(absl::AsciiStrToLower(list))) {
      const std::string name = item.substr(0, item.find('='));
      if (!built_in.contains(name)) named.emplace(name, line.where);
    }
  }
  return named;
}

// Empty when there is no database, or not yet.
std::set<std::string> InDatabase(const Commands& commands, const Plan& plan, const char* what,
                                 const char* format) {
  std::set<std::string> names;
  if (!UsesSlurmdbd(plan.on_disk.merged)) return names;
  const std::string text =
      commands.Run({.argv = {"sacctmgr", "--noheader", "--parsable2", "show", what, format}})
          .value_or("");
  for (const absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
    names.insert(absl::AsciiStrToLower(absl::StrReplaceAll(line, {{"|", "/"}})));
  }
  return names;
}

absl::Status CheckQos(const Commands& commands, const Plan& plan) {
  Named named = NewQos(plan);
  if (!named.empty() && !UsesSlurmdbd(plan.wanted.merged)) {
    return absl::InvalidArgumentError(absl::StrCat(
        named.begin()->second, ": a QOS needs AccountingStorageType=accounting_storage/slurmdbd"));
  }
  std::set<std::string> known = {"normal"};
  for (const auto& qos : plan.site.accounting().qoses()) {
    if (qos.ensure() != "absent") known.insert(absl::AsciiStrToLower(qos.key()));
  }
  std::erase_if(named, [&](const auto& one) { return known.contains(one.first); });
  if (named.empty()) return absl::OkStatus();
  known.merge(InDatabase(commands, plan, "qos", "format=name"));
  for (const auto& [name, place] : named) {
    if (known.contains(name)) continue;
    return absl::InvalidArgumentError(absl::StrCat(place, ": the QOS ", name,
                                                   " is neither in accounting.qoses nor in the "
                                                   "database",
                                                   Suggestion(name, known)));
  }
  return absl::OkStatus();
}

// Without a database, the trial finds these itself.
absl::Status CheckTres(const Commands& commands, const Plan& plan) {
  if (!UsesSlurmdbd(plan.wanted.merged)) return absl::OkStatus();
  const Named before = WeightedTres(plan.taken.merged);
  for (const auto& [name, place] : WeightedTres(plan.wanted.merged)) {
    if (before.contains(name) || HasItem(plan.wanted.merged, "accountingstoragetres", name) ||
        InDatabase(commands, plan, "tres", "format=type,name").contains(name)) {
      continue;
    }
    return absl::InvalidArgumentError(absl::StrCat(place, ": slurmctld dies of a weight for ", name,
                                                   " until AccountingStorageTRES has it"));
  }
  return absl::OkStatus();
}

// What slurmctld calls the nodes by that are always there, with their lines.
Named StaticAddresses(const SiteConf& conf) {
  Named named;
  for (const Statement& line : PlainDefinitions(conf, "nodename")) {
    if (line.Attribute("state") == "future" || line.Attribute("state") == "cloud") continue;
    std::string list = line.Attribute("nodeaddr");
    if (list.empty()) list = line.Attribute("nodehostname");
    for (std::string& name :
         ExpandHostlist(list.empty() ? line.value : list).value_or(std::vector<std::string>())) {
      named.emplace(std::move(name), line.where);
    }
  }
  return named;
}

}  // namespace

bool IsDeclared(const Statement& line) { return absl::StartsWith(line.where, "slurm."); }

std::map<std::string, std::string> NewQos(const Plan& plan) {
  Named named = QosIn(plan.wanted.merged);
  for (const auto& [name, place] : QosIn(plan.taken.merged)) named.erase(name);
  return named;
}

absl::Status CheckReferences(const Commands& commands, const Plan& plan) {
  RETURN_IF_ERROR(CheckNodeNames(plan));
  RETURN_IF_ERROR(CheckGresTypes(plan.wanted.merged));
  RETURN_IF_ERROR(CheckQos(commands, plan));
  RETURN_IF_ERROR(CheckTres(commands, plan));
  if (plan.changed_keys.contains("partitionname") &&
      HasItem(plan.wanted.merged, "reconfigflags", "keeppartinfo")) {
    return plan.wanted.merged.Last("reconfigflags")
        ->Error("with KeepPartInfo, Slurm ignores changes to partitions; use KeepPartState");
  }
  return absl::OkStatus();
}

absl::Status CheckAddresses(const Plan& plan) {
  if (!plan.changed_keys.contains("nodename")) return absl::OkStatus();
  const Named known = StaticAddresses(plan.taken.base);
  for (const auto& [name, place] : StaticAddresses(plan.wanted.base)) {
    if (known.contains(name)) continue;
    addrinfo* found = nullptr;
    const int error = getaddrinfo(name.c_str(), nullptr, nullptr, &found);
    if (error != 0) {
      return absl::InvalidArgumentError(absl::StrCat(
          place, ": ", name, " does not resolve (", gai_strerror(error),
          "), and slurmctld can stall on each such node. Give it a node_addr, or `state: FUTURE`"));
    }
    freeaddrinfo(found);
  }
  return absl::OkStatus();
}

absl::Status CheckScripts(const Plan& plan) {
  for (const Statement& line : plan.wanted.base.statements) {
    const bool runs_here = line.key == "prologslurmctld" || line.key == "epilogslurmctld";
    if (!runs_here || !IsDeclared(line) || !plan.changed_base_keys.contains(line.key) ||
        absl::StrContains(line.value, '*') || access(line.value.c_str(), X_OK) == 0) {
      continue;
    }
    return line.Error(SystemError("every job would fail on " + line.value).message());
  }
  return absl::OkStatus();
}

absl::Status CheckPlugins(const Plan& plan, const std::string& folder) {
  const SiteConf& conf = plan.wanted.merged;
  const std::vector<std::string> folders =
      absl::StrSplit(conf.Value("plugindir", folder), ':', absl::SkipEmpty());
  for (const auto& [key, type] : kPluginKeys) {
    const Statement* line = conf.Last(key);
    if (line == nullptr || !plan.changed_keys.contains(key) || folders.empty()) continue;
    for (const std::string& item : SplitList(line->value)) {
      const std::string name = item.substr(item.find('/') + 1);
      const bool is_renamed = line->key == "jobcontainertype" && plan.version >= Version{25, 11};
      const std::string file = absl::StrCat("/", is_renamed ? "namespace" : type, "_", name, ".so");
      // Newer versions have these built in.
      if (name == "none" || name == "default" || (name == "slurm" && line->key == "launchtype") ||
          std::ranges::any_of(folders,
                              [&](const auto& in) { return Overlay().Exists(in + file); })) {
        continue;
      }
      return line->Error(absl::StrCat("cannot find the plugin ", item, " in ", folders.front()));
    }
  }
  return absl::OkStatus();
}

}  // namespace mgmt::slurm::changes
