#include "providers/slurm/configurer.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/files.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/conflicts.h"
#include "providers/slurm/dynamic_nodes.h"
#include "providers/slurm/fresh_nodes.h"
#include "providers/slurm/gres_file.h"
#include "providers/slurm/include_file.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/node_files.h"
#include "providers/slurm/node_lines.h"
#include "providers/slurm/queue_hold.h"
#include "providers/slurm/removed_queues.h"
#include "providers/slurm/topology/move_nodes.h"

namespace mgmt::slurm {
namespace {

constexpr absl::Duration kAnswerLimit = absl::Seconds(30);
constexpr absl::Duration kRejectionMemory = absl::Minutes(10);
constexpr char kHoldRecord[] = "held-partitions";

// The file and line of the key that Slurm's message names, or else just the file.
std::string Culprit(const SiteConf& conf, absl::string_view message) {
  const std::pair<std::string, std::string> halves = absl::StrSplit(message, "unrecognized key: ");
  const std::string key =
      absl::AsciiStrToLower(halves.second.substr(0, halves.second.find_first_of(" \n")));
  for (const Statement& line : conf.statements) {
    if (line.key == key || line.attributes.contains(key)) return line.where;
  }
  return conf.path;
}

bool InUse(const SlurmNode& node) {
  return node.power != SlurmNode::Power::kPoweredDown || node.busy() || node.power_up_requested;
}

}  // namespace

absl::StatusOr<SlurmConfigured> Configurer::Configure(const ConfigureSlurm& request) {
  if (!request.files_only) RETURN_IF_ERROR(CheckModel(request.model));
  ASSIGN_OR_RETURN(Version version, InstalledVersion(/*ask_again=*/false));
  ASSIGN_OR_RETURN(Plan plan, MakePlan(request, version));
  if (plan.action != SlurmAction::kNone) {
    // Slurm may have been upgraded while we ran.
    ASSIGN_OR_RETURN(version, InstalledVersion(/*ask_again=*/true));
    if (version != plan.version) {
      ASSIGN_OR_RETURN(plan, MakePlan(request, version));
    }
  }
  ASSIGN_OR_RETURN(v1::NodeFiles files, FilesForNodes(request, plan));
  if (plan.action != SlurmAction::kNone) {
    RETURN_IF_ERROR(CheckCandidate(plan));
    RETURN_IF_ERROR(CheckRunningSlurm(plan));
  }
  if (plan.action == SlurmAction::kRestart) {
    if (const absl::Status agent = options_.can_restart(); !agent.ok()) {
      return absl::UnavailableError(absl::StrCat(
          "this change needs a slurmctld restart, which the controller's agent does: ",
          agent.message(),
          ". Start `mgmt-agent controller` as root on this host; the first time, give it a token "
          "from `mgmt token create` with --token-file"));
    }
  }
  if (!request.read_only) {
    RETURN_IF_ERROR(
        folder_.WriteHooksConf(DisplacedPrologs(plan.site, options_.settings, plan.version)));
    RETURN_IF_ERROR(Apply(plan));
    SpareWarmNodes(request.model, plan);
    RETURN_IF_ERROR(PlaceNodes(plan));
  }
  return SlurmConfigured{.action = plan.action,
                         .node_files = std::make_shared<const v1::NodeFiles>(std::move(files)),
                         .topology_note = plan.topology->note};
}

absl::StatusOr<v1::NodeFiles> Configurer::FilesForNodes(const ConfigureSlurm& request,
                                                        const Plan& plan) const {
  const Include& include = request.read_only ? plan.taken : plan.wanted;
  const auto ours = ParseStatements(folder_.include_path(), SplitAtTopology(include.text).first);
  const TopologyPlanner planner(request.model, plan.site, folder_, plan.version);
  ASSIGN_OR_RETURN(v1::NodeFiles files,
                   CollectNodeFiles(Merge(plan.site, ours.value_or(std::vector<Statement>())),
                                    planner.SharesWithNodes()));
  files.set_site_gres_conf(WithoutOurGres(files.site_gres_conf(), folder_.gres_path()));
  return files;
}

absl::StatusOr<Version> Configurer::InstalledVersion(bool ask_again) {
  const std::lock_guard lock(mutex_);
  if (ask_again || !version_) {
    ASSIGN_OR_RETURN(version_, commands_.ReadVersion());
  }
  return *version_;
}

absl::StatusOr<Configurer::Plan> Configurer::MakePlan(const ConfigureSlurm& request,
                                                      Version version) const {
  const SlurmModel& model = request.model;
  const std::string path = folder_.include_path();
  Plan plan{.version = version, .record = folder_.ReadTaken()};
  ASSIGN_OR_RETURN(plan.site, ReadSiteConf(options_.settings.conf(), path));
  plan.taken.text = plan.record.include;
  plan.on_disk.text = ReadFile(path).value_or("");
  for (Include* old : {&plan.taken, &plan.on_disk}) {
    // A damaged file is simply replaced.
    old->statements = ParseStatements(path, old->text).value_or(std::vector<Statement>());
  }
  if (request.files_only) return plan;
  for (const SlurmModel::PlacedNode& node : model.placed_nodes) plan.placed.insert(node.name);
  ASSIGN_OR_RETURN(plan.wanted.text, RenderInclude(model, plan.site, options_.settings, version,
                                                   {.statements = plan.taken.statements}));
  // Until there is a first queue, Slurm is left alone.
  if (model.partitions.empty() && plan.taken.text == kIncludeHeader) {
    plan.wanted.text = kIncludeHeader;
  }
  ASSIGN_OR_RETURN(plan.wanted.statements, ParseStatements(path, plan.wanted.text));
  RETURN_IF_ERROR(CheckSite(plan.site, model, plan.wanted.statements, path));
  RETURN_IF_ERROR(CheckDynamicNodes(model, plan.site, version));
  RETURN_IF_ERROR(CheckSiteGres(plan.site.path, folder_.gres_path(), plan.wanted.statements));
  if (!model.partitions.empty()) RETURN_IF_ERROR(folder_.CheckHooks());
  RETURN_IF_ERROR(AddTopology(request, plan));
  plan.merged = Merge(plan.site, plan.wanted.statements);
  // To a reader, a change of topology that is under way is no change.
  if (!request.read_only || !plan.only_topology_changes) plan.action = ChooseAction(plan);
  return plan;
}

absl::Status Configurer::AddTopology(const ConfigureSlurm& request, Plan& plan) const {
  plan.on_disk.topology = ReadFile(folder_.Path(TopologyFileName(plan.version))).value_or("");
  const auto [taken_rest, taken_lines] = SplitAtTopology(plan.taken.text);
  const auto [on_disk_rest, on_disk_lines] = SplitAtTopology(plan.on_disk.text);
  // Before we first write it, the file may be one that the site has handed over.
  plan.taken.topology =
      taken_lines.empty() && on_disk_lines.empty() ? plan.on_disk.topology : plan.record.topology;
  if (!request.read_only) {
    plan.topology = TopologyPlanner(request.model, plan.site, folder_, plan.version)
                        .Plan(commands_, plan.wanted.statements);
  }
  const bool is_new = !request.read_only && plan.topology.ok();
  const std::string lines = is_new ? plan.topology->lines : taken_lines;
  plan.only_topology_changes = plan.wanted.text == taken_rest && plan.wanted.text == on_disk_rest &&
                               !(lines.empty() && taken_lines.empty() && on_disk_lines.empty()) &&
                               plan.record.unfinished != SlurmAction::kRestart;
  plan.wanted.text += lines;
  plan.wanted.topology = is_new ? plan.topology->file : plan.taken.topology;
  ASSIGN_OR_RETURN(plan.wanted.statements,
                   ParseStatements(folder_.include_path(), plan.wanted.text));
  return absl::OkStatus();
}

SlurmAction Configurer::ChooseAction(const Plan& plan) {
  if (plan.wanted.text == plan.taken.text && plan.wanted.text == plan.on_disk.text &&
      plan.record.unfinished == SlurmAction::kNone) {
    return SlurmAction::kNone;
  }
  if (plan.only_topology_changes) return SlurmAction::kReconfigure;
  const std::string fixed_lines = FixedLines(plan.merged);
  const bool nodes_change = fixed_lines != plan.record.fixed_lines ||
                            fixed_lines != FixedLines(Merge(plan.site, plan.on_disk.statements));
  // With this flag a reconfigure keeps the old exclusions.
  const bool keeps_old = absl::StrContains(absl::AsciiStrToLower(plan.site.Value("reconfigflags")),
                                           "keeppowersavesettings");
  // These versions can crash when reconfigured while a PrologSlurmctld runs.
  const bool crashes = plan.version >= Version{23, 11} && plan.version < Version{23, 11, 8};
  const bool restart = plan.record.unfinished == SlurmAction::kRestart || keeps_old || crashes ||
                       (nodes_change && plan.version < Version{24, 5});
  return restart ? SlurmAction::kRestart : SlurmAction::kReconfigure;
}

absl::Status Configurer::CheckCandidate(const Plan& plan) {
  const std::string conf = Flatten(plan.merged);
  {
    const std::lock_guard lock(mutex_);
    if (rejection_ && rejection_->conf == conf && absl::Now() < rejection_->until) {
      return rejection_->error;
    }
  }
  // This parses the whole file and builds the table of nodes, and asks no daemon.
  const absl::Status status =
      commands_.Run({.argv = {"scontrol", "show", "aliases", "none"}, .input = conf + "\n"})
          .status();
  if (!absl::IsUnknown(status)) return status;
  return absl::InvalidArgumentError(
      absl::StrCat(Culprit(plan.merged, status.message()),
                   ": Slurm refuses the configuration: ", status.message()));
}

absl::Status Configurer::CheckRunningSlurm(Plan& plan) const {
  const NodeDefinitions taken = DefinedNodes(plan.taken.statements);
  const NodeDefinitions on_disk = DefinedNodes(plan.on_disk.statements);
  const NodeDefinitions wanted = DefinedNodes(plan.wanted.statements);
  const bool first_nodes = taken.empty() && on_disk.empty() && plan.placed.empty();
  if (first_nodes && !RunsAlone(plan.site) && plan.taken.text == kIncludeHeader) {
    // slurmctld cannot be running yet.
    plan.action = SlurmAction::kRestart;
    return absl::OkStatus();
  }
  // After a crash, Slurm may run on either file. A node that only the older one defines otherwise
  // was checked before the newer was written, and may well be up by the newer.
  const bool resumed = plan.on_disk.text == plan.wanted.text;
  std::vector<std::string> affected = RemovedOrAltered(taken, wanted);
  const bool taken_is_safe = affected.empty();
  if (resumed) std::erase_if(affected, [&](const auto& name) { return wanted.contains(name); });
  for (std::string& name : RemovedOrAltered(on_disk, wanted)) affected.push_back(std::move(name));
  std::set<std::string> removed_queues = RemovedQueues(plan.taken.statements, plan.merged);
  const bool keeps_queues = removed_queues.empty();
  removed_queues.merge(RemovedQueues(plan.on_disk.statements, plan.merged));

  const absl::StatusOr<std::vector<SlurmNode>> nodes = ListNodes(commands_);
  if (!nodes.ok()) {
    // We start a stopped slurmctld only for its first nodes, or when we may have stopped it.
    const bool unfinished = plan.record.unfinished != SlurmAction::kNone;
    const bool harmless = keeps_queues && (first_nodes || (unfinished && taken_is_safe));
    const bool may_start = !plan.only_topology_changes && (harmless || (unfinished && resumed));
    if (commands_.stopped() || !may_start) {
      return absl::UnavailableError(absl::StrCat(
          "slurmctld must answer before its configuration changes: ", nodes.status().message()));
    }
    plan.action = SlurmAction::kRestart;
    return absl::OkStatus();
  }
  plan.slurm_answers = true;
  RETURN_IF_ERROR(CheckQueuesAreEmpty(commands_, removed_queues));
  RETURN_IF_ERROR(
      CheckNodesetsAreEmpty(commands_, plan.taken.statements, plan.merged, plan.placed));
  std::set<std::string> in_use;
  for (const std::string& name : affected) {
    const SlurmNode* node = FindNode(*nodes, name);
    if (node != nullptr && InUse(*node)) in_use.insert(name);
  }
  if (in_use.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat("this would remove or alter nodes that are not powered down: ",
                   OneLine(FoldHostlist({in_use.begin(), in_use.end()}), 500),
                   ". Let them finish with `scontrol update state=power_down_asap`"));
}

absl::Status Configurer::Apply(Plan& plan) {
  QueueHold hold(commands_, folder_.Path(kHoldRecord));
  if (plan.action == SlurmAction::kNone) return absl::OkStatus();
  if (plan.slurm_answers) {
    const NodeDefinitions ours = DefinedNodes(plan.taken.statements);
    RETURN_IF_ERROR(RefreshLastResponse(
        commands_, [&](const std::string& name) { return ours.contains(name); }));
  }
  const bool had_topology = !SplitAtTopology(plan.taken.text).second.empty();
  const bool has_topology = had_topology || !plan.wanted.topology.empty();
  if (plan.slurm_answers &&
      (plan.action == SlurmAction::kRestart || plan.version >= Version{23, 11})) {
    // With a topology this happens too often to leave the jobs of the site's partitions to luck.
    RETURN_IF_ERROR(hold.Begin([&](const std::string& partition) {
      return has_topology || std::ranges::any_of(plan.taken.statements, [&](const Statement& line) {
               return line.key == "partitionname" && line.value == partition;
             });
    }));
    // Only now is it certain that no job has just been given one of the nodes that change.
    RETURN_IF_ERROR(CheckRunningSlurm(plan));
  }
  if (plan.slurm_answers && had_topology && plan.topology.ok() && plan.version >= kMovesNodes) {
    RETURN_IF_ERROR(ForgetOtherPlaces(commands_, plan.topology->places));
  }
  const absl::Status status = Install(plan, plan.wanted, plan.action);
  // When the daemon stops, the record lets the next one finish.
  if (status.ok() || commands_.stopped()) return status;
  return RollBack(plan, status);
}

absl::Status Configurer::RollBack(const Plan& plan, const absl::Status& cause) {
  log::Warn("rolling Slurm's configuration back", {{"error", cause.message()}});
  // Without a record, the file that was there is the best account of what Slurm ran on.
  const bool has_record = !plan.record.fixed_lines.empty();
  const Include& previous =
      has_record || plan.on_disk.text.empty() || plan.record.unfinished != SlurmAction::kNone
          ? plan.taken
          : plan.on_disk;
  absl::Status undone = Install(plan, previous, plan.action);
  // A topology is worth no restart, unless slurmctld has died of the reconfigure.
  if (!undone.ok() && plan.action == SlurmAction::kReconfigure && !commands_.stopped() &&
      !(plan.only_topology_changes && ListNodes(commands_).ok()) && options_.can_restart().ok()) {
    undone = Install(plan, previous, SlurmAction::kRestart);
  }
  if (!undone.ok()) {
    return absl::UnavailableError(absl::StrCat("slurmctld took neither the new configuration (",
                                               cause.message(), ") nor the previous one (",
                                               undone.message(), "); see its log"));
  }
  if (plan.only_topology_changes) {
    return absl::UnavailableError(
        absl::StrCat("slurmctld did not take the new topology; see its log: ", cause.message()));
  }
  const std::lock_guard lock(mutex_);
  rejection_ = {.conf = Flatten(plan.merged),
                .error = absl::FailedPreconditionError(absl::StrCat(
                    "slurmctld did not take the new configuration and runs on the previous one; "
                    "see its log. The same is not tried again for ",
                    absl::FormatDuration(kRejectionMemory), ": ", cause.message())),
                .until = absl::Now() + kRejectionMemory};
  return rejection_->error;
}

absl::Status Configurer::Install(const Plan& plan, const Include& include,
                                 SlurmAction action) const {
  Taken record = plan.record;
  record.topology = plan.taken.topology;
  record.unfinished = action;
  RETURN_IF_ERROR(folder_.WriteTaken(record));
  RETURN_IF_ERROR(folder_.WriteTopology(TopologyFileName(plan.version), include.topology));
  RETURN_IF_ERROR(WriteFile(folder_.gres_path(), RenderGres(include.statements)));
  RETURN_IF_ERROR(WriteFile(folder_.include_path(), include.text));
  if (action == SlurmAction::kRestart) {
    log::Info("restarting slurmctld");
    RETURN_IF_ERROR(Annotate(options_.restart_slurmctld(), "restart"));
  } else {
    log::Info("reconfiguring Slurm");
    RETURN_IF_ERROR(commands_.Run({.argv = {"scontrol", "reconfigure"}}).status());
  }
  RETURN_IF_ERROR(AwaitNodes(include));
  return folder_.WriteTaken({.include = include.text,
                             .topology = include.topology,
                             .fixed_lines = FixedLines(Merge(plan.site, include.statements))});
}

// What needs no reconfigure. The file follows too, for whenever Slurm reads it next.
absl::Status Configurer::PlaceNodes(const Plan& plan) const {
  RETURN_IF_ERROR(plan.topology.status());
  if (plan.wanted.topology.empty()) return absl::OkStatus();
  RETURN_IF_ERROR(folder_.WriteTopology(TopologyFileName(plan.version), plan.wanted.topology));
  if (Taken record = folder_.ReadTaken(); record.topology != plan.wanted.topology) {
    record.topology = plan.wanted.topology;
    RETURN_IF_ERROR(folder_.WriteTaken(record));
  }
  return Annotate(MoveNodes(commands_, plan.topology->places), "topology");
}

// Sent every time, since any reconfigure or restart puts the file's value back.
void Configurer::SpareWarmNodes(const SlurmModel& model, const Plan& plan) const {
  const std::string value = LiveExclusions(model, plan.site, plan.version);
  if (value.empty()) return;
  const absl::Status status =
      commands_.Run({.argv = {"scontrol", "update", "SuspendExcNodes=" + value}}).status();
  if (status.ok() || commands_.stopped()) return;
  log::Warn("cannot update SuspendExcNodes, so Slurm may power warm nodes down",
            {{"error", status.message()}});
}

absl::Status Configurer::AwaitNodes(const Include& include) const {
  const NodeDefinitions expected = DefinedNodes(include.statements);
  const absl::Time deadline = absl::Now() + kAnswerLimit;
  absl::StatusOr<std::vector<SlurmNode>> nodes = ListNodes(commands_);
  while (!nodes.ok() && absl::Now() < deadline && commands_.Sleep(absl::Milliseconds(100))) {
    nodes = ListNodes(commands_);
  }
  RETURN_IF_ERROR(nodes.status());
  for (const auto& [name, line] : expected) {
    if (FindNode(*nodes, name) != nullptr) continue;
    return absl::UnavailableError(absl::StrCat("slurmctld lacks the node ", name, "; does it read ",
                                               options_.settings.conf(), "?"));
  }
  return absl::OkStatus();
}

}  // namespace mgmt::slurm
