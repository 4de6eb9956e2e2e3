#include "providers/slurm/dynamic_nodes.h"

#include <algorithm>
#include <bit>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/topology/plan.h"

namespace mgmt::slurm {
namespace {

constexpr size_t kRoomForPermanentNodes = 10000;
constexpr size_t kMostNodesOfSlurm = 65536;

size_t MaxNodeCount(const SiteConf& conf) {
  size_t count = 0;
  return absl::SimpleAtoi(conf.Value("maxnodecount"), &count) ? count : 0;
}

size_t CountStaticNodes(const SlurmModel& model, const SiteConf& site) {
  size_t count = 0;
  for (const Statement& line : site.Definitions("nodename")) {
    count += ExpandHostlist(line.value).value_or(std::vector<std::string>()).size();
  }
  for (const SlurmModel::Partition& partition : model.partitions) {
    for (const SlurmModel::NodeRange& range : partition.on_demand) count += range.count;
  }
  return count;
}

// Older Slurm restarts for a new value, so ours grows by doubling and never shrinks.
std::string MaxNodeCountLine(const SlurmModel& model, const SiteConf& site, const SiteConf& earlier,
                             Version version) {
  size_t count = MaxNodeCount(earlier);
  if (!PermanentTypes(model).empty()) {
    const bool has_fillers =
        model.topology == "block" && version >= kPlacesDynamicNodes && version < kMovesNodes;
    const size_t room = kRoomForPermanentNodes + (has_fillers ? kMostBlockPlaces : 0);
    const size_t needed = std::min(CountStaticNodes(model, site) + room, kMostNodesOfSlurm);
    if (MaxNodeCount(site) < needed) count = std::max(count, std::bit_ceil(needed));
  }
  return count > MaxNodeCount(site) ? absl::StrCat("MaxNodeCount=", count, "\n") : "";
}

}  // namespace

std::set<std::string> PermanentTypes(const SlurmModel& model) {
  std::set<std::string> types;
  for (const SlurmModel::Partition& partition : model.partitions) {
    types.insert(partition.permanent_types.begin(), partition.permanent_types.end());
  }
  return types;
}

std::string DynamicNodeLines(const SlurmModel& model, const SiteConf& site, const SiteConf& earlier,
                             Version version) {
  std::set<std::string> types = PermanentTypes(model);
  // A site that comes from oci-hpc has these very lines.
  for (const Statement& set : site.Definitions("nodeset")) {
    if (set.attributes.size() == 1 && set.Attribute("feature") == set.value) types.erase(set.value);
  }
  std::string text = MaxNodeCountLine(model, site, earlier, version);
  for (const std::string& type : types) {
    absl::StrAppend(&text, "NodeSet=", type, " Feature=", type, "\n");
  }
  return text;
}

absl::Status CheckDynamicNodes(const SlurmModel& model, const SiteConf& site, Version version) {
  const std::set<std::string> types = PermanentTypes(model);
  if (types.empty()) return absl::OkStatus();
  const Statement* select = site.Last("selecttype");
  if (select != nullptr ? !absl::EndsWith(select->value, "cons_tres") : version < Version{23, 11}) {
    return absl::InvalidArgumentError(
        absl::StrCat(select != nullptr ? select->where : site.path,
                     ": set SelectType=select/cons_tres, without ",
                     "which Slurm takes no node of the permanent type ", *types.begin()));
  }
  for (const Statement& line : site.Definitions("nodename")) {
    for (const std::string& feature :
         SplitList(absl::StrCat(line.Attribute("feature"), ",", line.Attribute("features")))) {
      if (!types.contains(feature)) continue;
      return line.Error(absl::StrCat("the feature ", feature,
                                     " would put these nodes in the queue ",
                                     "of the permanent type of that name; rename one"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckNodesetsAreEmpty(const Commands& commands, const std::vector<Statement>& before,
                                   const SiteConf& after, const std::set<std::string>& placed) {
  std::set<std::string> removed;
  const auto members = [](const Statement& line) {
    return SplitList(line.key == "partitionname" ? line.Attribute("nodes") : "");
  };
  // The nodeset itself may be the site's. A range of on-demand nodes is nobody's feature.
  for (const Statement& line : before) {
    for (std::string& member : members(line)) removed.insert(std::move(member));
  }
  for (const Statement& line : after.statements) {
    for (const std::string& member : members(line)) removed.erase(member);
  }
  if (removed.empty() || placed.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(std::vector<std::string> nodes, ListNodesWithFeature(commands, removed));
  std::erase_if(nodes, [&](const std::string& name) { return !placed.contains(name); });
  if (nodes.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("this would remove the instance type of nodes that Slurm still has: ",
                   OneLine(FoldHostlist(nodes), 500), ". Delete their cluster first"));
}

}  // namespace mgmt::slurm
