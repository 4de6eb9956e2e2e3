#include "providers/slurm/configurer.h"

#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/digest.h"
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
#include "providers/slurm/queue_hold.h"
#include "providers/slurm/removed_queues.h"

namespace mgmt::slurm {
namespace {

constexpr absl::Duration kAnswerLimit = absl::Seconds(30);
constexpr absl::Duration kRejectionMemory = absl::Minutes(10);

// Each of our nodes with the line that defines it.
using NodeDefinitions = std::map<std::string, const Statement*>;

NodeDefinitions DefinedNodes(const std::vector<Statement>& statements) {
  NodeDefinitions nodes;
  for (const Statement& line : statements) {
    if (line.key != "nodename" || line.value == kPlaceholder) continue;
    for (std::string& name : ExpandHostlist(line.value).value_or(std::vector<std::string>())) {
      nodes[std::move(name)] = &line;
    }
  }
  return nodes;
}

// What a slurmd that runs by this line depends on. Of a range of ports, that is its start.
std::map<std::string, std::string> Essentials(const Statement& line) {
  std::map<std::string, std::string> attributes = line.attributes;
  attributes.erase("weight");
  std::string& port = attributes["port"];
  port = port.substr(0, port.find('-'));
  return attributes;
}

std::vector<std::string> RemovedOrAltered(const NodeDefinitions& before,
                                          const NodeDefinitions& after) {
  std::vector<std::string> names;
  std::map<std::pair<const Statement*, const Statement*>, bool> differs;
  for (const auto& [name, line] : before) {
    const auto now = after.find(name);
    if (now == after.end()) {
      names.push_back(name);
      continue;
    }
    const auto [known, is_new] = differs.try_emplace({line, now->second});
    if (is_new) known->second = Essentials(*line) != Essentials(*now->second);
    if (known->second) names.push_back(name);
  }
  return names;
}

// A digest of what an older slurmctld dies of, or ignores, when it changes under a reconfigure.
std::string FixedLines(const SiteConf& conf) {
  std::string lines = absl::StrCat(conf.Value("grestypes"), "\n", conf.Value("maxnodecount"));
  for (const Statement& line : conf.statements) {
    if (line.key == "nodename") absl::StrAppend(&lines, "\n", line.text);
  }
  return Sha256Hex(lines);
}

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
  RETURN_IF_ERROR(CheckModel(request.model));
  ASSIGN_OR_RETURN(Version version, InstalledVersion(/*ask_again=*/false));
  ASSIGN_OR_RETURN(Plan plan, MakePlan(request.model, version));
  if (plan.action != SlurmAction::kNone) {
    // Slurm may have been upgraded while we ran.
    ASSIGN_OR_RETURN(version, InstalledVersion(/*ask_again=*/true));
    if (version != plan.version) {
      ASSIGN_OR_RETURN(plan, MakePlan(request.model, version));
    }
  }
  ASSIGN_OR_RETURN(
      v1::NodeFiles files,
      CollectNodeFiles(request.read_only ? Merge(plan.site, plan.taken.statements) : plan.merged));
  files.set_site_gres_conf(WithoutOurGres(files.site_gres_conf(), folder_.gres_path()));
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
    if (plan.action != SlurmAction::kNone) RETURN_IF_ERROR(Apply(plan));
    SpareWarmNodes(request.model, plan);
  }
  return SlurmConfigured{.action = plan.action,
                         .node_files = std::make_shared<const v1::NodeFiles>(std::move(files))};
}

absl::StatusOr<Version> Configurer::InstalledVersion(bool ask_again) {
  const std::lock_guard lock(mutex_);
  if (ask_again || !version_) {
    ASSIGN_OR_RETURN(version_, commands_.ReadVersion());
  }
  return *version_;
}

absl::StatusOr<Configurer::Plan> Configurer::MakePlan(const SlurmModel& model,
                                                      Version version) const {
  const std::string path = folder_.include_path();
  Plan plan{.version = version, .record = folder_.ReadTaken()};
  ASSIGN_OR_RETURN(plan.site, ReadSiteConf(options_.settings.conf(), path));
  plan.taken.text = plan.record.include;
  plan.on_disk.text = ReadFile(path).value_or("");
  for (Include* old : {&plan.taken, &plan.on_disk}) {
    // A damaged file is simply replaced.
    old->statements = ParseStatements(path, old->text).value_or(std::vector<Statement>());
  }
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
  plan.merged = Merge(plan.site, plan.wanted.statements);
  plan.action = ChooseAction(plan);
  return plan;
}

SlurmAction Configurer::ChooseAction(const Plan& plan) {
  if (plan.wanted.text == plan.taken.text && plan.wanted.text == plan.on_disk.text &&
      plan.record.unfinished == SlurmAction::kNone) {
    return SlurmAction::kNone;
  }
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
  const bool first_nodes = taken.empty() && on_disk.empty();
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
    if (commands_.stopped() || !(harmless || (unfinished && resumed))) {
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
  if (plan.slurm_answers) {
    const NodeDefinitions ours = DefinedNodes(plan.taken.statements);
    RETURN_IF_ERROR(RefreshLastResponse(
        commands_, [&](const std::string& name) { return ours.contains(name); }));
  }
  QueueHold hold(commands_);
  if (plan.action == SlurmAction::kRestart && plan.slurm_answers) {
    std::set<std::string> queues;
    for (const Statement& line : plan.taken.statements) {
      if (line.key == "partitionname") queues.insert(line.value);
    }
    RETURN_IF_ERROR(hold.Begin(queues));
    // Only now is it certain that no job has just been given one of the nodes that change.
    RETURN_IF_ERROR(CheckRunningSlurm(plan));
  }
  const absl::Status status = Install(plan, plan.wanted, plan.action);
  // When the daemon stops, the record lets the next one finish.
  if (status.ok() || commands_.stopped()) return status;
  log::Warn("rolling Slurm's configuration back", {{"error", status.message()}});
  // Without a record, the file that was there is the best account of what Slurm ran on.
  const bool has_record = !plan.record.fixed_lines.empty();
  const Include& previous =
      has_record || plan.on_disk.text.empty() || plan.record.unfinished != SlurmAction::kNone
          ? plan.taken
          : plan.on_disk;
  absl::Status undone = Install(plan, previous, plan.action);
  if (!undone.ok() && plan.action == SlurmAction::kReconfigure && !commands_.stopped() &&
      options_.can_restart().ok()) {
    undone = Install(plan, previous, SlurmAction::kRestart);
  }
  if (!undone.ok()) {
    return absl::UnavailableError(absl::StrCat("slurmctld took neither the new configuration (",
                                               status.message(), ") nor the previous one (",
                                               undone.message(), "); see its log"));
  }
  const std::lock_guard lock(mutex_);
  rejection_ = {.conf = Flatten(plan.merged),
                .error = absl::FailedPreconditionError(absl::StrCat(
                    "slurmctld did not take the new configuration and runs on the previous one; "
                    "see its log. The same is not tried again for ",
                    absl::FormatDuration(kRejectionMemory), ": ", status.message())),
                .until = absl::Now() + kRejectionMemory};
  return rejection_->error;
}

absl::Status Configurer::Install(const Plan& plan, const Include& include,
                                 SlurmAction action) const {
  Taken record = plan.record;
  record.unfinished = action;
  RETURN_IF_ERROR(folder_.WriteTaken(record));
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
  return folder_.WriteTaken(
      {.include = include.text, .fixed_lines = FixedLines(Merge(plan.site, include.statements))});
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
