#include "providers/slurm/site/references.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "base/text.h"
#include "providers/slurm/include_file.h"

namespace mgmt::slurm {
namespace {

using NameOwners = std::map<std::string, std::string>;

// A malformed list is the business of the check of values.
std::vector<std::string> HostsIn(absl::string_view hostlist) {
  return ExpandHostlist(hostlist).value_or(std::vector<std::string>());
}

bool SetsDefaults(const std::string& name) { return absl::EqualsIgnoreCase(name, "DEFAULT"); }

class NameChecker {
 public:
  explicit NameChecker(OtherNames others) : names_(std::move(others)) {}

  void Define(const DeclaredLine& line) {
    const ConfPair& name = line.pairs[0];
    if (line.table == KeyTable::kNode && !SetsDefaults(name.value)) {
      const std::vector<std::string> nodes = HostsIn(name.value);
      for (const std::string& node : nodes) {
        if (!Claim(name, node, names_.nodes)) break;
      }
      CheckOneEach(line, nodes.size());
    } else if (line.table == KeyTable::kNodeSet) {
      // mgmtd leaves out its own nodeset for a permanent type where the site has that very line.
      const bool is_as_ours = line.pairs.size() == 2 && line.Value("Feature") == name.value;
      const auto other = names_.nodesets.find(name.value);
      if (is_as_ours && other != names_.nodesets.end() && other->second.starts_with(kOwnerOfType)) {
        names_.nodesets.erase(other);
      }
      Claim(name, name.value, names_.nodesets);
    } else if (line.table == KeyTable::kPartition && !SetsDefaults(name.value)) {
      Claim(name, name.value, names_.partitions);
    } else if (line.table == KeyTable::kTopology && name.name != "BlockSizes") {
      Claim(name, name.value, switches_);
    } else if (name.name == "MaxNodeCount") {
      names_.site_has_dynamic_nodes = true;
    }
  }

  void CheckUses(const DeclaredLine& line) {
    CheckList(line.Find("Switches"), "switch", {&switches_});
    if (!names_.complete) return;
    CheckList(line.Find("Alternate"), "partition", {&names_.partitions});
    if (names_.site_has_dynamic_nodes) return;
    if (line.table == KeyTable::kPartition) {
      CheckList(line.Find("Nodes"), "node or nodeset", {&names_.nodes, &names_.nodesets});
    } else if (line.table == KeyTable::kNodeSet || line.table == KeyTable::kDownNodes) {
      CheckList(line.Find("Nodes"), "node", {&names_.nodes});
      CheckList(line.Find("DownNodes"), "node", {&names_.nodes});
    } else if (line.table != KeyTable::kNode && !names_.has_permanent_nodes) {
      CheckList(line.Find("Nodes"), "node", {&names_.nodes});
      CheckList(line.Find("NodeName"), "node", {&names_.nodes});
    }
  }

  std::vector<SpecFault> faults;

 private:
  // Nodes and nodesets share their names.
  bool Claim(const ConfPair& pair, const std::string& name, NameOwners& owners) {
    const bool of_nodes = &owners == &names_.nodes;
    NameOwners& rivals = of_nodes                      ? names_.nodesets
                         : &owners == &names_.nodesets ? names_.nodes
                                                       : owners;
    for (const NameOwners* taken : {&owners, &rivals, of_nodes ? &names_.reserved : &owners}) {
      const auto other = taken->find(name);
      if (other == taken->end()) continue;
      faults.push_back({pair.origin, absl::StrCat(OneLine(name, 80), " is also defined by ",
                                                  other->second, "; remove or rename one")});
      return false;
    }
    const Origin& origin = pair.origin;
    owners[name] = origin.source_line.empty() ? absl::StrCat(origin.path[0], ".", origin.path[1])
                                              : origin.source_line;
    return true;
  }

  void CheckOneEach(const DeclaredLine& line, size_t nodes) {
    for (const char* attribute : {"NodeHostname", "NodeAddr", "BcastAddr"}) {
      const ConfPair* pair = line.Find(attribute);
      const size_t count = pair == nullptr ? 0 : HostsIn(pair->value).size();
      // Several slurmd may share a host by their ports.
      if (count == 0 || count >= nodes || (count == 1 && line.Find("Port") != nullptr)) continue;
      faults.push_back({pair->origin, absl::StrCat("has ", count, " for ", nodes,
                                                   " nodes, and Slurm needs one for each")});
    }
  }

  void CheckList(const ConfPair* pair, const char* what,
                 const std::vector<const NameOwners*>& known) {
    if (pair == nullptr || absl::EqualsIgnoreCase(pair->value, "ALL")) return;
    for (const std::string& name : HostsIn(pair->value)) {
      if (std::ranges::any_of(known, [&](auto* names) { return names->contains(name); })) continue;
      faults.push_back({pair->origin, absl::StrCat("there is no ", what, " ", OneLine(name, 80),
                                                   Suggestion(name, known))});
      return;
    }
  }

  std::string Suggestion(const std::string& name, const std::vector<const NameOwners*>& known) {
    // Each takes a pass over all names, and only the first few faults are shown.
    if (faults.size() >= 20) return "";
    std::vector<std::string> candidates;
    for (const NameOwners* names : known) {
      for (const auto& [each, owner] : *names) {
        if (each != kPlaceholder) candidates.push_back(each);
      }
    }
    const std::string nearest = NearestSpelling(name, candidates);
    return nearest.empty() ? "" : "; did you mean " + nearest + "?";
  }

  OtherNames names_;
  NameOwners switches_;
};

void AddDefined(const Statement& line, const std::string& owner, OtherNames& names) {
  if (SetsDefaults(line.value)) return;
  if (line.key == "partitionname") names.partitions[line.value] = owner;
  if (line.key == "nodeset") names.nodesets[line.value] = owner;
  if (line.key != "nodename") return;
  for (const std::string& node : HostsIn(line.value)) names.nodes[node] = owner;
}

}  // namespace

std::vector<SpecFault> NameFaults(const SectionLines& section, OtherNames others) {
  NameChecker checker(std::move(others));
  // Another cluster's configuration has names of its own.
  const auto is_ours = [&](const DeclaredLines& file) {
    return &file == section.files.data() || file.table != KeyTable::kSlurm;
  };
  for (const auto pass : {&NameChecker::Define, &NameChecker::CheckUses}) {
    for (const DeclaredLines& file : section.files) {
      if (!is_ours(file)) continue;
      for (const DeclaredLine& line : file.lines) (checker.*pass)(line);
    }
  }
  return std::move(checker.faults);
}

absl::Status CheckSlurmNames(const v1::Site& site, const SiteConf& own,
                             const std::vector<Statement>& of_queues) {
  const SectionLines section = LinesOf(site);
  if (section.files.size() == 1 && section.files[0].lines.empty()) return absl::OkStatus();
  OtherNames others{.site_has_dynamic_nodes = own.Last("maxnodecount") != nullptr};
  for (const Statement& line : own.statements) AddDefined(line, line.where, others);
  for (const Statement& line : of_queues) {
    const bool of_type = line.key == "nodeset";
    AddDefined(line, of_type ? kOwnerOfType + line.value : "the queues", others);
    others.has_permanent_nodes |= of_type || line.key == "maxnodecount";
  }
  const std::vector<SpecFault> faults = NameFaults(section, std::move(others));
  return faults.empty() ? absl::OkStatus() : faults[0].ToStatus();
}

bool IsForQueuesAlone(const ConfPair& setting) {
  if (setting.name == "SuspendTime") {
    return !setting.value.empty() && absl::ascii_isdigit(setting.value[0]);
  }
  constexpr const char* kPowerKeys[] = {"ResumeProgram", "SuspendProgram", "ResumeFailProgram",
                                        "ResumeRate",    "SuspendRate",    "SuspendTimeout"};
  return std::ranges::count(kPowerKeys, setting.name) > 0;
}

}  // namespace mgmt::slurm
