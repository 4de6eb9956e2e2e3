#include "tests/slurm_model/real_cluster.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "base/hostlist.h"
#include "providers/slurm/resume_file.h"

namespace mgmt::histories {
namespace {

using testing::Must;

// slurmctld works a node's boot time out anew at each registration, give or take a second, and sees
// a reboot when that is after the last contact. So a slurmd waits before its first, as on a
// machine.
constexpr int kBootSeconds = 3;

// Each call leaves one line of three fields.
constexpr char kRecordingHook[] = R"sh(#!/bin/sh
exec </dev/null >>$DIR/calls 2>/dev/null
case $0 in
  *prolog) echo "prolog $SLURM_JOB_ID $$"; read -r line <"$DIR/$SLURM_JOB_NAME.prolog" ;;
  *resume) echo "resume $1 $(/bin/cat "$SLURM_RESUME_FILE")" ;;
  *) echo "suspend $1 " ;;
esac
exit 0
)sh";

}  // namespace

SharedSlurm::SharedSlurm(const SlurmModel& model) : slurm("SelectTypeParameters=CR_CPU") {
  const std::string hook =
      absl::StrReplaceAll(kRecordingHook, {{"$DIR", slurm.dir.path().string()}});
  Must(WriteFile(slurm.dir / "client", hook, 0755));
  Must(WriteFile(slurm.dir / "boot", absl::StrCat("#!/bin/sh\n/bin/sleep ", kBootSeconds), 0755));
  slurm.node_lines += "HealthCheckInterval=600\nHealthCheckProgram=" + slurm.dir / "boot" + "\n";
  slurm.Configure(model);
}

void SharedSlurm::Refresh() {
  nodes = slurm.Do(ReadNodes{});
  jobs = slurm.Do(ReadJobs{});
  calls.clear();
  const std::vector<std::string> lines = absl::StrSplit(slurm.Read("calls"), '\n');
  // What follows the last line's end is empty, or is still being written.
  for (size_t i = 0; i + 1 < lines.size(); ++i) {
    const std::vector<std::string> fields = absl::StrSplit(lines[i], absl::MaxSplits(' ', 2));
    HookCall& call = calls.emplace_back(HookCall{.hook = fields.at(0)});
    if (call.hook == "prolog") {
      call.job = std::stoul(fields.at(1));
      call.runs = kill(std::stoi(fields.at(2)), 0) == 0;
    } else {
      call.nodes = Must(ExpandHostlist(fields.at(1)));
      call.resume_file = Must(slurm::ParseResumeFile(fields.at(2)));
    }
  }
}

std::string RealCluster::JobName(int job) const { return absl::StrCat(queue_, "-job", job); }

void RealCluster::Submit(const JobShape& shape) {
  const int job = static_cast<int>(ids_.size()) + 1;
  for (const std::string gate : {"prolog", "script"}) {
    const std::string path = shared_.slurm.dir / absl::StrCat(JobName(job), ".", gate);
    REQUIRE(mkfifo(path.c_str(), 0600) == 0);
    gates_.emplace(std::pair(job, gate), Fd(open(path.c_str(), O_RDWR | O_CLOEXEC)));
  }
  ids_.push_back(shared_.slurm.Submit(
      "read -r line <$SLURM_JOB_NAME.script",
      {"--partition=" + queue_, "--job-name=" + JobName(job), absl::StrCat("--nodes=", shape.nodes),
       shape.half_node ? "--ntasks-per-node=1" : "--exclusive",
       shape.requeueable ? "--requeue" : "--no-requeue"}));
}

void RealCluster::Open(int job, const std::string& gate) {
  REQUIRE(write(gates_.at({job, gate}).get(), "\n", 1) == 1);
}

void RealCluster::Boot(int node) {
  shared_.slurm.BootAtOnce(Name(node));
  booting_until_ = absl::Now() + absl::Seconds(kBootSeconds);
}

void RealCluster::Cancel(int job) { shared_.slurm.Client({"scancel", absl::StrCat(Id(job))}); }

void RealCluster::Drain(int node) {
  shared_.slurm.Client({"scontrol", "update", "NodeName=" + Name(node), "State=DRAIN",
                        absl::StrCat("Reason=", kDrainReason)});
}

void RealCluster::Resume(int node) {
  shared_.slurm.Client({"scontrol", "update", "NodeName=" + Name(node), "State=RESUME"});
}

void RealCluster::PowerDown(int node) {
  shared_.slurm.Client({"scontrol", "update", "NodeName=" + Name(node), "State=POWER_DOWN"});
}

bool RealCluster::Apply(const Effect& effect) {
  return std::holds_alternative<Succeeded>(shared_.slurm.Start(effect).get());
}

Sight RealCluster::Look() const {
  Sight sight = Select(shared_.nodes, shared_.jobs);
  for (const SharedSlurm::HookCall& call : shared_.calls) {
    if (call.hook == "resume") CountResume(call.nodes, call.resume_file, sight);
    if (call.hook == "suspend") CountSuspend(call.nodes, sight);
    if (Sight::Job* job = FindJob(call.job, sight)) {
      ++job->prologs;
      job->prolog_runs = call.runs;
    }
  }
  return sight;
}

}  // namespace mgmt::histories
