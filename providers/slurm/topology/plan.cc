#include "providers/slurm/topology/plan.h"

#include <unistd.h>

#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/digest.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "providers/slurm/dynamic_nodes.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/listings.h"

namespace mgmt::slurm {
namespace {

namespace fs = std::filesystem;

constexpr char kMarker[] = "\n# Topology ";
constexpr Version kReadsYaml{25, 5};

// A node that is in no switch gets no job, so every node has to be found.
absl::StatusOr<Population> FindPopulation(const Commands& commands, const SlurmModel& model,
                                          const std::vector<Statement>& lines) {
  std::set<std::string> others;
  for (const Statement& line : lines) {
    if (line.key != "nodename" || line.value == kPlaceholder) continue;
    for (std::string& name : ExpandHostlist(line.value).value_or(std::vector<std::string>())) {
      others.insert(std::move(name));
    }
  }
  ASSIGN_OR_RETURN(const std::vector<SlurmNode> nodes, ListNodes(commands));
  for (const SlurmNode& node : nodes) {
    const bool joins_or_leaves = node.drain && absl::StartsWith(node.reason, kSlurmTextPrefix);
    if (node.dynamic && !joins_or_leaves) others.insert(node.name);
  }
  Population population;
  for (const SlurmModel::PlacedNode& node : model.placed_nodes) {
    if (FindNode(nodes, node.name) == nullptr) continue;
    population.placed.push_back(node);
    others.erase(node.name);
  }
  population.others.assign(others.begin(), others.end());
  return population;
}

// Slurm loses a node's place when it is deleted, so another host of the same name is a change.
std::string Hosts(const Population& population) {
  std::set<std::string> hosts;
  for (const SlurmModel::PlacedNode& node : population.placed) {
    hosts.insert(absl::StrCat(node.name, " ", node.facts.serial(), " ", node.facts.host_id()));
  }
  return absl::StrJoin(hosts, "\n");
}

}  // namespace

std::string TopologyFileName(Version version) {
  return version >= kMovesNodes ? "topology.yaml" : "topology.conf";
}

std::pair<std::string, std::string> SplitAtTopology(const std::string& include) {
  const size_t at = std::min(include.find(kMarker), include.size());
  return {include.substr(0, at), include.substr(at)};
}

TopologyPlanner::TopologyPlanner(const SlurmModel& model, const SiteConf& site,
                                 const ManagedDir& folder, Version version, Overlay overlay)
    : model_(model),
      site_(site),
      version_(version),
      overlay_(std::move(overlay)),
      link_(fs::path(site.path).replace_filename(TopologyFileName(version))),
      target_(folder.Path(TopologyFileName(version))) {
  for (const Statement& line : site.Definitions("partitionname")) {
    named_.insert(line.Attribute("topology"));
  }
  named_.erase("");
}

bool TopologyPlanner::IsLinked() const {
  // The link may point to nothing just now.
  return link_ != target_ && overlay_.Resolve(link_) == overlay_.Resolve(target_);
}

std::string TopologyPlanner::SitesOwn() const {
  // slurmctld would not start without the file that these partitions refer to.
  if (!named_.empty() && IsLinked()) return "";
  if (overlay_.Exists(link_) && !IsLinked()) return link_;
  const std::string yaml = fs::path(link_).replace_filename("topology.yaml");
  if (version_ >= kReadsYaml && yaml != link_ && overlay_.Exists(yaml)) return yaml;
  const Statement* plugin = site_.Last("topologyplugin");
  if (plugin == nullptr) return "";
  const bool is_off = absl::EndsWith(plugin->value, "none") ||
                      absl::EndsWith(plugin->value, "default") ||
                      absl::EndsWith(plugin->value, "flat");
  // Our line overrides only one that comes before it.
  const bool is_before = plugin < site_.statements.data() + site_.include_at.value_or(0);
  return is_off && is_before ? "" : absl::StrCat(plugin->text, " at ", plugin->where);
}

std::string TopologyPlanner::Obstacle() const {
  const std::string own = SitesOwn();
  if (version_ < kPlacesDynamicNodes) {
    return absl::StrCat("Slurm has no topology for permanent nodes before version 24.11",
                        own.empty() || own == link_ ? "" : ", and gives them no jobs with " + own);
  }
  if (!own.empty()) {
    return absl::StrCat("your own ", own,
                        " decides, and a node that it lacks gets no jobs. To let ",
                        "mgmtd keep the topology, ",
                        own == link_ ? "move it to " + target_ + " and leave a link" : "remove it");
  }
  if (IsLinked()) return "";
  // With our TopologyPlugin, a slurmd of the site's that lacks the file would not start.
  const bool others_need_it = version_ < kMovesNodes && SiteHasNodes(site_);
  if (!others_need_it && symlink(target_.c_str(), link_.c_str()) == 0) return "";
  return absl::StrCat("Slurm has no topology until you run `ln -s ", target_, " ", link_, "` ",
                      others_need_it ? "on your own nodes, and then " : "", "on the controller");
}

absl::StatusOr<TopologyPlan> TopologyPlanner::Plan(const Commands& commands,
                                                   const std::vector<Statement>& ours) const {
  Population population;
  if (!model_.placed_nodes.empty() && model_.topology != "none") {
    if (std::string note = Obstacle(); !note.empty()) return TopologyPlan{.note = std::move(note)};
    std::vector<Statement> lines = site_.Definitions("nodename");
    lines.insert(lines.end(), ours.begin(), ours.end());
    ASSIGN_OR_RETURN(population, FindPopulation(commands, model_, lines));
  }
  if (population.placed.empty() && (named_.empty() || !IsLinked())) return TopologyPlan{};
  return Render(population);
}

TopologyPlan TopologyPlanner::Render(const Population& population) const {
  std::optional<Tree> tree;
  std::optional<Blocks> blocks;
  std::vector<std::string> notes;
  const bool any = !population.placed.empty();
  if (any && (model_.topology == "block" || named_.contains("block"))) {
    blocks = LayOutBlocks(population);
    notes.push_back(blocks ? blocks->note : "there would be too many blocks, so there are none");
  }
  const bool by_block = blocks && model_.topology == "block";
  if (any && (!by_block || named_.contains("tree"))) {
    tree = LayOutTree(population);
    notes.push_back(tree->note);
  }
  RenderedTopology rendered;
  if (version_ >= kMovesNodes) {
    rendered = RenderYaml(tree, blocks, by_block);
  } else if (any) {
    rendered = by_block ? RenderBlockConf(*blocks) : RenderTreeConf(*tree);
    rendered.frame += Hosts(population);
  }
  std::erase(notes, "");
  return {.lines = absl::StrCat(kMarker, Sha256Hex(rendered.frame), "\n", rendered.settings),
          .file = std::move(rendered.file),
          .places = std::move(rendered.places),
          .note = absl::StrJoin(notes, "; ")};
}

bool TopologyPlanner::SharesWithNodes() const {
  // Such a slurmd dies of blocks whose dynamic nodes it does not know.
  const bool is_fatal = version_ < kReadsYaml && !PermanentTypes(model_).empty() &&
                        absl::EndsWith(site_.Value("topologyplugin"), "block");
  return !is_fatal && (!IsLinked() || !SitesOwn().empty());
}

}  // namespace mgmt::slurm
