// mgmt adopt
#include <unistd.h>

#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/hostlist.h"
#include "base/process.h"
#include "client/adopt/node_visits.h"
#include "client/adopt/slurm_files.h"
#include "client/connection.h"
#include "client/declared/applying.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "mgmt/v1/adopt.grpc.pb.h"

namespace mgmt::client {
namespace {

using Adoptions = v1::Adoptions::Stub;

constexpr char kOldTimer[] = "mgmt.timer";
constexpr char kOldPass[] = "mgmt.service";
constexpr char kSlurmUnit[] = "slurmctld.service";
constexpr char kDaemonUnit[] = "mgmtd.service";
constexpr absl::Duration kAdoptionTimeout = absl::Minutes(35);
constexpr absl::Duration kAgentWait = absl::Minutes(1);

constexpr char kAdoptDetails[] =
    R"(Run it as root on the stack's controller. No node is restarted and no job ended.
It is safe to interrupt and repeat, and --undo is the way back.

  mgmt adopt -f /config/conf/initial_configs.conf --dry-run

Our health checks take the place of oci-hpc's. They drain a faulty node, and reset,
reboot or replace an adopted one only on `mgmt recommendations run`, until the
cluster file has `health: {repair: auto}`. With --keep health, oci-hpc's prolog
stays, and adopted nodes get none of our checks.

Never destroy the old stack afterwards: that deletes its nodes and file systems.)";

struct AdoptOptions {
  std::string controller_name;
  std::string file;
  std::vector<std::string> types;
  std::vector<std::string> keep;
  SshAccess ssh;
  bool undo = false;
  bool dry_run = false;
  bool force = false;
  bool yes = false;

  bool Keeps(const char* part) const { return std::ranges::count(keep, part) > 0; }
};

absl::StatusOr<v1::AdoptRequest> RequestOf(const AdoptOptions& options) {
  v1::AdoptRequest request;
  char host[256] = "";
  gethostname(host, sizeof host - 1);
  const std::string own_name = std::string(host).substr(0, std::string(host).find('.'));
  request.set_controller_name(options.controller_name.empty() ? own_name : options.controller_name);
  request.set_keep_event_rules(options.Keeps("event-rules"));
  request.set_keep_health(options.Keeps("health"));
  for (const std::string& choice : options.types) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(choice, absl::MaxSplits('=', 1));
    if (parts.second.empty()) return UsageError("--type takes CLUSTER=TYPE");
    (*request.mutable_types())[parts.first] = parts.second;
  }
  if (!options.file.empty()) {
    RETURN_IF_ERROR(
        ReadClusterText(options.file, *request.mutable_file_name(), *request.mutable_content()));
  }
  return request;
}

absl::Status Systemctl(std::vector<std::string> words) {
  words.insert(words.begin(), "systemctl");
  return RunChecked({.argv = std::move(words), .timeout = absl::Minutes(5)}).status();
}

bool HasUnit(const char* unit) { return Systemctl({"cat", unit}).ok(); }
bool SwitchesTimer(const AdoptOptions& options) {
  return !options.Keeps("timer") && HasUnit(kOldTimer);
}
bool TimerRuns() { return Systemctl({"is-active", kOldTimer}).ok(); }

std::vector<AdoptedNode> NodesOfPlan(const v1::AdoptionPlan& plan, bool without_agent) {
  std::vector<AdoptedNode> nodes;
  for (const v1::AdoptionPlan::Cluster& cluster : plan.clusters()) {
    std::ranges::copy_if(cluster.nodes(), std::back_inserter(nodes), [&](const AdoptedNode& node) {
      return !without_agent || !node.agent_connected();
    });
  }
  return nodes;
}

std::string NamesOf(const auto& nodes) {
  std::vector<std::string> names;
  for (const AdoptedNode& node : nodes) names.push_back(node.name());
  return FoldHostlist(names);
}

// The parts of oci-hpc that are switched, in words.
std::vector<std::string> OldParts(const v1::AdoptionPlan& plan, const AdoptOptions& options) {
  std::vector<std::string> parts;
  if (SwitchesTimer(options) && TimerRuns() != options.undo)
    parts.push_back(absl::StrCat("the timer ", kOldTimer));
  for (const v1::Survey::Rule& rule : plan.rules()) {
    if (!options.Keeps("event-rules") && rule.enabled() != options.undo)
      parts.push_back("the event rule " + rule.name());
  }
  if (!options.Keeps("health")) parts.emplace_back("the health prolog on each node");
  return parts;
}

std::vector<std::string> HealthLines(const AdoptOptions& options) {
  if (options.Keeps("health")) {
    return {"Adopted nodes keep the checks that they have. Ours run on new nodes."};
  }
  std::vector<std::string> lines = {
      "Our checks take the place of oci-hpc's, and drain faulty nodes: see `mgmt health`.",
      "Unless `health.repair` is auto, adopted nodes are repaired only by `mgmt recommendations "
      "run`."};
  if (options.Keeps("timer"))
    lines.emplace_back("oci-hpc's timer goes on submitting its own checks.");
  return lines;
}

void PrintAdoption(const Invocation& invocation, const v1::AdoptionPlan& plan,
                   const std::vector<std::string>& parts, bool undo) {
  if (invocation.json) {
    const Json all = ToJson(plan);
    return PrintJson({{"clusters", all["clusters"]},
                      {"left_alone", all["left_alone"]},
                      {undo ? "turned_on" : "turned_off", parts}});
  }
  std::vector<Row> rows = {{"CLUSTER", "TYPE", "FORM", "ADOPTED", "NODES"}};
  for (const v1::AdoptionPlan::Cluster& cluster : plan.clusters()) {
    rows.push_back({cluster.name(), cluster.instance_type(), cluster.form(),
                    cluster.adopted() ? "yes" : "no", NamesOf(cluster.nodes())});
  }
  PrintTable(rows);
  PrintSection("Left alone", {plan.left_alone().begin(), plan.left_alone().end()});
  PrintSection(undo ? "To be turned on again" : "To be turned off", parts);
}

// Between the edit and the apply, slurm.conf lacks its partitions, so a refusal puts it back.
absl::Status HandSlurmOver(const Invocation& invocation, const v1::AdoptRequest& request,
                           const v1::AdoptionPlan& plan, const std::string& before,
                           const ConfEdit& edit) {
  const auto refuse = [&](const absl::Status& cause) -> absl::Status {
    if (edit.text != before) RETURN_IF_ERROR(RevertHandOver(plan, before));
    return Annotate(cause, "nothing was changed");
  };
  const absl::Status written =
      edit.text == before ? absl::OkStatus() : WriteHandOver(plan, edit.text);
  if (!written.ok()) return refuse(written);
  if (request.content().empty()) return absl::OkStatus();
  const auto apply = [&](bool dry_run) {
    v1::ApplyRequest file;
    file.set_file_name(request.file_name());
    file.set_content(request.content());
    file.set_dry_run(dry_run);
    return Call(invocation.socket, &v1::Cluster::Stub::Apply, file, ApplyTimeout(dry_run)).status();
  };
  if (const absl::Status planned = apply(true); !planned.ok()) return refuse(planned);
  // After any other failure the queues may be stored, and the daemon goes on.
  const absl::Status applied = apply(false);
  return absl::IsInvalidArgument(applied) ? refuse(applied) : applied;
}

absl::Status SetNodesUp(const Invocation& invocation, const AdoptOptions& options,
                        const v1::AdoptionPlan& plan) {
  const std::vector<AdoptedNode> nodes = NodesOfPlan(plan, false);
  PrintProgress(absl::StrCat("Visiting ", nodes.size(), " node(s) over SSH"));
  const std::vector<std::string> failures =
      VisitNodes(nodes, [&](const AdoptedNode& node) -> absl::Status {
        if (!options.Keeps("health")) RETURN_IF_ERROR(TurnHealthPrologOff(options.ssh, node));
        if (node.agent_connected()) return absl::OkStatus();
        v1::NodeTokenRequest request;
        request.set_instance_id(node.instance_id());
        ASSIGN_OR_RETURN(const v1::CreateTokenResponse token,
                         Call(invocation.socket, &Adoptions::CreateNodeToken, request));
        return InstallAgent(options.ssh, node, plan.agent_program(), token.token());
      });
  if (failures.empty()) return absl::OkStatus();
  return absl::AbortedError(
      absl::StrCat(absl::StrJoin(failures, "\n"),
                   "\nThe clusters are adopted. Run this again for those nodes."));
}

absl::Status AwaitAgents(const Invocation& invocation, const v1::AdoptionPlan& plan) {
  std::vector<AdoptedNode> waiting = NodesOfPlan(plan, true);
  for (const absl::Time deadline = absl::Now() + kAgentWait; !waiting.empty();
       absl::SleepFor(absl::Milliseconds(200))) {
    if (absl::Now() > deadline) {
      return absl::DeadlineExceededError(
          absl::StrCat("the agents of ", NamesOf(waiting),
                       " have not called: can those nodes reach agents.address and agents.port?"));
    }
    ASSIGN_OR_RETURN(
        const v1::ListNodesResponse listed,
        Call(invocation.socket, &v1::Cluster::Stub::ListNodes, v1::ListNodesRequest()));
    std::set<std::string> connected;
    for (const v1::Node& node : listed.nodes()) {
      if (node.agent_connected()) connected.insert(node.ocid());
    }
    std::erase_if(waiting,
                  [&](const AdoptedNode& node) { return connected.contains(node.instance_id()); });
  }
  return absl::OkStatus();
}

absl::Status AdoptStack(const Invocation& invocation, const AdoptOptions& options) {
  ASSIGN_OR_RETURN(v1::AdoptRequest request, RequestOf(options));
  ASSIGN_OR_RETURN(const v1::AdoptionPlan preview,
                   Call(invocation.socket, &Adoptions::Preview, request, kAdoptionTimeout));
  std::vector<std::string> parts = OldParts(preview, options);
  std::string conf;
  ConfEdit edit;
  if (!preview.slurm_conf().empty()) {
    ASSIGN_OR_RETURN(conf, ReadFile(preview.slurm_conf()));
    edit = HandOver(conf, preview, options.Keeps("health"));
  }
  for (const std::string& line : edit.turned_off) parts.push_back("in slurm.conf: " + line);
  PrintAdoption(invocation, preview, parts, false);
  if (!invocation.json) PrintSection("Health", HealthLines(options));
  if (!edit.lost.empty() && !options.force) {
    return absl::FailedPreconditionError(absl::StrCat(
        "mgmtd would define these partitions without ", absl::StrJoin(edit.lost, ", "),
        ". Move such keys to a PartitionName=DEFAULT line, or allow their loss with --force"));
  }
  if (options.dry_run) return absl::OkStatus();
  RETURN_IF_ERROR(Confirm("Take these clusters over?", options.yes));

  // First, because a pass would reconfigure Slurm and undo our edits.
  const bool timer_ran = SwitchesTimer(options) && TimerRuns();
  if (SwitchesTimer(options)) {
    RETURN_IF_ERROR(Systemctl({"disable", "--now", kOldTimer}));
    RETURN_IF_ERROR(Systemctl({"stop", kOldPass}));
  }
  const absl::Status handed = HandSlurmOver(invocation, request, preview, conf, edit);
  if (!handed.ok() && timer_ran && ReadFile(preview.slurm_conf()).value_or("") == conf) {
    RETURN_IF_ERROR(Systemctl({"enable", "--now", kOldTimer}));
  }
  RETURN_IF_ERROR(handed);
  request.clear_content();
  ASSIGN_OR_RETURN(const v1::AdoptionPlan plan,
                   Call(invocation.socket, &Adoptions::Adopt, request, kAdoptionTimeout));
  if (!plan.slurm_conf().empty()) RETURN_IF_ERROR(HandTopologyOver(plan));
  RETURN_IF_ERROR(SetNodesUp(invocation, options, plan));
  RETURN_IF_ERROR(AwaitAgents(invocation, plan));
  if (!invocation.json)
    PrintLine(
        "Adopted. Do not destroy the old stack: that would delete its nodes and file systems.");
  return absl::OkStatus();
}

absl::Status ReturnStack(const Invocation& invocation, const AdoptOptions& options) {
  ASSIGN_OR_RETURN(v1::AdoptRequest request, RequestOf(options));
  request.set_dry_run(true);
  ASSIGN_OR_RETURN(const v1::AdoptionPlan plan,
                   Call(invocation.socket, &Adoptions::Release, request, kAdoptionTimeout));
  std::vector<std::string> parts = OldParts(plan, options);
  if (!plan.slurm_conf().empty())
    parts.emplace_back("the stack's lines of slurm.conf, by a restart of slurmctld");
  PrintAdoption(invocation, plan, parts, true);
  if (options.dry_run) return absl::OkStatus();
  RETURN_IF_ERROR(Confirm("Give these clusters back to oci-hpc?", options.yes));

  request.set_dry_run(false);
  RETURN_IF_ERROR(Call(invocation.socket, &Adoptions::Release, request, kAdoptionTimeout).status());
  std::vector<std::string> by_hand;
  if (!plan.slurm_conf().empty()) {
    RETURN_IF_ERROR(WriteHandBack(plan));
    // At once: our topology no longer has the nodes, so they get no jobs.
    if (HasUnit(kSlurmUnit)) {
      RETURN_IF_ERROR(Systemctl({"restart", kSlurmUnit}));
    } else {
      by_hand.emplace_back("restart slurmctld");
    }
  }
  if (SwitchesTimer(options)) RETURN_IF_ERROR(Systemctl({"enable", "--now", kOldTimer}));
  const std::vector<std::string> failures =
      VisitNodes(NodesOfPlan(plan, false),
                 [&](const AdoptedNode& node) { return RestoreNode(options.ssh, node); });
  // Last, as a repetition needs it. Beside oci-hpc, it would launch each on-demand node twice.
  if (HasUnit(kDaemonUnit)) {
    RETURN_IF_ERROR(Systemctl({"disable", "--now", kDaemonUnit}));
  } else {
    by_hand.emplace_back("stop mgmtd");
  }
  const std::string outcome =
      by_hand.empty() ? "Given back." : "Given back. Now " + absl::StrJoin(by_hand, " and ") + ".";
  if (!failures.empty()) {
    return absl::AbortedError(absl::StrCat(absl::StrJoin(failures, "\n"), "\n", outcome,
                                           " For those nodes, start mgmtd and run this again."));
  }
  if (!invocation.json) PrintLine(outcome);
  return absl::OkStatus();
}

}  // namespace

Subcommands AdoptCommands() {
  const auto options = std::make_shared<AdoptOptions>();
  options->ssh = {EnvironmentValue("SUDO_USER"), "/config/key/cluster.key"};
  return {{.name = "adopt",
           .help = "Take over the running clusters of an oci-hpc stack",
           .options = {{.names = "-f,--file",
                        .help = "The stack's file of queues, which is applied first",
                        .target = &options->file,
                        .value_name = "FILE"},
                       {.names = "--controller-name",
                        .help = "The stack's tag controller_name. Default: this host's name",
                        .target = &options->controller_name,
                        .value_name = "NAME"},
                       {.names = "--type",
                        .help = "The type of a cluster that several would fit",
                        .target = &options->types,
                        .value_name = "CLUSTER=TYPE"},
                       {.names = "--keep",
                        .help = "Parts of oci-hpc to leave on",
                        .target = &options->keep,
                        .value_name = "PART",
                        .choices = {"health", "event-rules", "timer"}},
                       {.names = "--ssh-user",
                        .help = "The nodes' user with sudo. Default: the one who ran sudo",
                        .target = &options->ssh.user,
                        .value_name = "USER"},
                       {.names = "--ssh-key",
                        .help = "Default: /config/key/cluster.key",
                        .target = &options->ssh.key_file,
                        .value_name = "FILE"},
                       {.names = "--undo",
                        .help = "Give the clusters back, and turn oci-hpc on again",
                        .target = &options->undo},
                       {.names = "--force",
                        .help = "Go on although partitions lose settings",
                        .target = &options->force},
                       DryRunOption(&options->dry_run),
                       YesOption(&options->yes)},
           .prints_data = true,
           .run =
               [options](const Invocation& invocation) {
                 return options->undo ? ReturnStack(invocation, *options)
                                      : AdoptStack(invocation, *options);
               },
           .details = kAdoptDetails}};
}

}  // namespace mgmt::client
