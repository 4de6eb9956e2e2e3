#include "providers/slurm/check_jobs.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/hostlist.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"
#include "proto/check_job.h"
#include "providers/slurm/accounting/live.h"
#include "providers/slurm/reservations.h"

namespace mgmt::slurm {
namespace {

// From here on, a job with named nodes may be cut into segments, and so span any blocks.
constexpr Version kSegmentsNamedNodes{25, 11};

absl::StatusOr<std::vector<std::string>> FindOwnJobs(const Commands& commands,
                                                     std::vector<std::string> filters) {
  filters.insert(filters.begin(), {"squeue", "--all", "--local", "--noheader", "--format=%A %j",
                                   absl::StrCat("--user=", geteuid())});
  ASSIGN_OR_RETURN(const std::string text, commands.Run({.argv = std::move(filters)}));
  // An administrator may have jobs of the same user.
  std::vector<std::string> jobs;
  for (const absl::string_view line : absl::StrSplit(text, '\n')) {
    const std::pair<std::string, std::string> job = absl::StrSplit(line, absl::MaxSplits(' ', 1));
    if (job.second.starts_with(kCheckJobPrefix)) jobs.push_back(job.first);
  }
  return jobs;
}

absl::StatusOr<std::string> NameOption(const std::string& run) {
  if (!IsPlainWord(run)) return absl::InvalidArgumentError("no run is named " + OneLine(run, 80));
  return absl::StrCat("--name=", kCheckJobPrefix, run);
}

// The job gets sbatch's. Each --export but the default has slurmd run the user's login shell.
std::map<std::string, std::string> BareEnvironment(const v1::SlurmSettings& settings) {
  std::map<std::string, std::string> variables;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const absl::string_view text = *entry;
    variables.emplace(text.substr(0, text.find('=')), "");
  }
  for (const char* kept : {"SLURM_CONF", "PATH", "LD_LIBRARY_PATH"}) variables.erase(kept);
  if (const char* path = getenv("PATH"); path != nullptr && !settings.bin_dir().empty()) {
    variables["PATH"] = absl::StrCat(settings.bin_dir(), ":", path);
  }
  return variables;
}

absl::StatusOr<Command> SbatchFor(const Commands& commands, const SubmitCheck& request) {
  const v1::CheckSpec& check = request.check;
  const bool is_at_gate = IsOurReservation(request.reservation);
  Command command{
      .argv = {"sbatch", "--parsable", absl::StrCat("--job-name=", kCheckJobPrefix, check.run()),
               "--partition=" + (is_at_gate ? kGatePartition : request.partition),
               "--nodelist=" + FoldHostlist({check.nodes().begin(), check.nodes().end()}),
               absl::StrCat("--nodes=", check.nodes_size()), "--ntasks-per-node=1", "--exclusive",
               "--mem=0", absl::StrCat("--time=", std::max((check.limit_seconds() + 59) / 60, 1)),
               "--no-requeue", "--chdir=/", "--output=/dev/null",
               // RDMA needs slurmd's limit on locked memory, not the daemon's.
               "--propagate=NONE"},
      .env = BareEnvironment(commands.settings()),
      .input = CheckJobScript(check)};
  if (check.gpus_per_node() > 0) {
    command.argv.push_back(absl::StrCat("--gres=gpu:", check.gpus_per_node()));
  }
  if (!request.reservation.empty()) command.argv.push_back("--reservation=" + request.reservation);
  if (check.nodes_size() > 1) {
    ASSIGN_OR_RETURN(const Version version, commands.ReadVersion());
    if (version >= kSegmentsNamedNodes) command.argv.push_back("--segment=1");
  }
  return command;
}

absl::StatusOr<std::string> RunSbatch(const Commands& commands, const Command& command) {
  ASSIGN_OR_RETURN(const Output output, commands.RunRaw(command));
  if (output.exit_code == 0) return output.out;
  const std::string message = OneLine(output.err);
  for (const char* words : {"contact slurm controller", "timed out", "temporarily", "zero bytes",
                            "connection", "standby", "communication"}) {
    if (absl::StrContains(absl::AsciiStrToLower(message), words)) {
      return absl::UnavailableError(message);
    }
  }
  return absl::InvalidArgumentError(message);
}

bool LacksAssociation(const absl::Status& status) {
  return absl::StrContains(status.message(), "Invalid account");
}

}  // namespace

bool IsPlainWord(absl::string_view text) {
  return !text.empty() && text.size() <= 128 && std::ranges::all_of(text, [](char letter) {
    return absl::ascii_isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  });
}

absl::StatusOr<Submitted> SubmitCheckJob(const Commands& commands, const SubmitCheck& request) {
  ASSIGN_OR_RETURN(const std::string name, NameOption(request.check.run()));
  if (request.check.nodes().empty()) return absl::InvalidArgumentError("a check needs a node");
  ASSIGN_OR_RETURN(std::vector<std::string> jobs, FindOwnJobs(commands, {name, "--states=all"}));
  if (jobs.empty()) {
    ASSIGN_OR_RETURN(const Command sbatch, SbatchFor(commands, request));
    ASSIGN_OR_RETURN(const std::string answer,
                     WithAssociation(commands, [&] { return RunSbatch(commands, sbatch); }));
    // A cluster's name may follow.
    jobs = absl::StrSplit(answer, ';');
  }
  Submitted submitted;
  if (absl::SimpleAtoi(jobs.front(), &submitted.job)) return submitted;
  return absl::UnavailableError("Slurm printed the job id " + OneLine(jobs.front(), 100));
}

absl::Status CancelCheckJob(const Commands& commands, const std::string& run) {
  ASSIGN_OR_RETURN(const std::string name, NameOption(run));
  return CancelOwnJobs(commands, name);
}

absl::Status CancelOwnJobs(const Commands& commands, const std::string& filter) {
  ASSIGN_OR_RETURN(std::vector<std::string> argv, FindOwnJobs(commands, {filter}));
  if (argv.empty()) return absl::OkStatus();
  argv.insert(argv.begin(), {"scancel", "--quiet"});
  return commands.Run({.argv = std::move(argv)}).status();
}

absl::StatusOr<std::string> WithAssociation(
    const Commands& commands, const std::function<absl::StatusOr<std::string>()>& attempt) {
  absl::StatusOr<std::string> result = attempt();
  if (!LacksAssociation(result.status())) return result;
  ASSIGN_OR_RETURN(const accounting::LocalCluster local, accounting::ReadLocalCluster(commands));
  const std::string user = OwnUserName();
  const absl::Status added = commands
                                 .Run({.argv = {"sacctmgr", "--immediate", "add", "user", user,
                                                "account=root", "cluster=" + local.name}})
                                 .status();
  if (added.ok()) log::Info("gave Slurm's user an association, for the checks", {{"user", user}});
  // slurmctld hears of it a moment later. Another thread may have added it just now.
  for (int tries = 0; tries < 10 && LacksAssociation(result.status()); ++tries) {
    if (!commands.Sleep(absl::Milliseconds(300))) break;
    result = attempt();
  }
  if (added.ok() || !LacksAssociation(result.status())) return result;
  return absl::Status(result.status().code(),
                      absl::StrCat(result.status().message(), "; the user ", user,
                                   " needs an association, and got none: ", added.message()));
}

}  // namespace mgmt::slurm
