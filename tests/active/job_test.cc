// The batch script and the real program, against the agent's server.
#include <signal.h>
#include <sys/stat.h>
#include <unistd.h>

#include <mutex>

#include "absl/strings/str_replace.h"
#include "agent/background.h"
#include "base/process.h"
#include "proto/check_job.h"
#include "tests/active/rig.h"

namespace mgmt::agent::active {
namespace {

constexpr char kAgentProgram[] = MGMT_BIN_DIR "/mgmt-agent";

struct JobRig : Rig {
  void Serve() {
    server.reset();
    server = Must(JobServer::Open(
        host, {.order = [this] { return order; },
               .take_result =
                   [this](v1::CheckResult result) {
                     const std::lock_guard lock(mutex);
                     results.push_back(std::move(result));
                   },
               .slurm_bin_dirs = [this] { return std::vector<std::string>{dir / "bin"}; }}));
    // The server names its own program, which here is the test.
    const std::string launcher = host.dir + "/mgmt-check.sh";
    const std::string self = std::filesystem::read_symlink("/proc/self/exe");
    Must(WriteFile(launcher,
                   absl::StrReplaceAll(Must(ReadFile(launcher)), {{self, kAgentProgram}})));
  }

  Command Job(v1::CheckSpec::Kind kind) const {
    v1::CheckSpec spec;
    spec.set_run("it's $(a) run\nEND OF SPEC");
    spec.set_kind(kind);
    if (kind == v1::CheckSpec::PAIR) spec.add_nodes("n-2");
    spec.add_nodes("n-1");
    Must(WriteFile(dir / "script", CheckJobScript(spec), 0755));
    return {.argv = {"env", "-i", "SLURMD_NODENAME=n-1",
                     "SLURM_CONF=" + host.dir + "/slurm/slurm.conf", dir / "script"}};
  }

  v1::CheckResult Finish(v1::CheckSpec::Kind kind) {
    Must(RunChecked(Job(kind)));
    const std::lock_guard lock(mutex);
    REQUIRE(results.size() == 1);
    return std::exchange(results, {})[0];
  }

  std::mutex mutex;
  std::vector<v1::CheckResult> results;
  std::unique_ptr<JobServer> server;
};

TEST_CASE("A job hands its result to its node's agent, which reads the drives for it") {
  JobRig rig;
  rig.Serve();
  const v1::CheckResult result = rig.Finish(v1::CheckSpec::SINGLE);
  CHECK(result.run() == "it's $(a) run\nEND OF SPEC");
  CHECK(Summary(result).empty());
  CHECK(FigureOf(result, "allreduce_bus") == 464.5);
  CHECK(FigureOf(result, "nvme_read", "nvme0n1") == 6500);
  CHECK(ReadFile(rig.dir / "root/run/mgmt-agent/mgmt-check.sh").ok());
}

TEST_CASE("A pair fails by its all-reduce or a dead NIC, and a slow NIC only warns") {
  JobRig rig;
  rig.Serve();
  const v1::CheckResult sound = rig.Finish(v1::CheckSpec::PAIR);
  CHECK(Summary(sound).empty());
  CHECK(FigureOf(sound, "pair_allreduce_bus") == 464.5);
  CHECK(FigureOf(sound, "rdma_bandwidth", "mlx5_1") == 196.05);
  CHECK(FigureOf(sound, "rdma_latency", "mlx5_0") == 3.05);
  CHECK(absl::StrContains(rig.Calls("srun"), "--nodelist=n-2"));
  CHECK(rig.Calls("srun").find("--nodes") == rig.Calls("srun").rfind("--nodes"));
  CHECK_CONTAINS(rig.Calls("ib_write_bw"), "-x 3 -d mlx5_1 -p 18516 n-2\n");

  rig.Tool("mpirun", Mpirun("399"));
  rig.Tool("ib_write_bw", "case \"$*\" in *mlx5_1*) exit 1; esac\n" + Prints(kBandwidthTable));
  rig.Tool("ib_write_lat",
           "case \"$*\" in *mlx5_0*) set -- s/3.05/7.5/;; *) set -- ''; esac\n"
           "sed \"$1\" <<'END'\n" +
               std::string(kLatencyTable) + "END\n");
  const v1::CheckResult bad = rig.Finish(v1::CheckSpec::PAIR);
  CHECK(Summary(bad) ==
        "pair_allreduce slow REBOOT REPLACE; rdma_bandwidth failed REBOOT REPLACE; "
        "rdma_latency slow WARNING");
  CHECK(FigureOf(bad, "rdma_latency", "mlx5_0") == 7.5);

  rig.Tool("mpirun", Mpirun("464"));
  rig.Tool("srun", "echo 'srun: error: no such step' >&2; exit 1");
  const v1::CheckResult unlaunched = rig.Finish(v1::CheckSpec::PAIR);
  REQUIRE(Summary(unlaunched) == "rdma_bandwidth cannot_run; rdma_latency cannot_run");
  CHECK_CONTAINS(unlaunched.findings(0).message(), "no such step");
}

TEST_CASE("A cancelled job ends its tools and the agent's, and hands in nothing") {
  const std::string tool = GENERATE("mpirun", "fio");
  JobRig rig;
  rig.Serve();
  rig.Tool(tool, "echo $$ >\"$0.$$\"; mv \"$0.$$\" \"$0.pid\"; exec sleep 600");
  const pid_t job = Must(Spawn(rig.Job(v1::CheckSpec::SINGLE), rig.dir / "job.log"));
  const std::string pid_file = rig.dir / "bin/" + tool + ".pid";
  CHECK(testing::Eventually([&] { return ReadFile(pid_file).ok(); }));
  kill(job, SIGTERM);
  CHECK(Reap(job) == 1);
  const pid_t pid = std::stoi(Must(ReadFile(pid_file)));
  CHECK(testing::Eventually([&] { return BirthOf(pid).empty(); }));
  rig.server.reset();
  CHECK(rig.results.empty());
}

TEST_CASE("Only root and Slurm's user are served") {
  if (geteuid() != 0) {
    WARN("skipped: changing the user takes root");
    return;
  }
  JobRig rig;
  chmod(rig.dir.path().c_str(), 0755);
  // The build's folder may be closed to others.
  std::filesystem::copy_file(kAgentProgram, rig.dir / "mgmt-agent");
  rig.order.set_job_uid(4001);
  for (const char* check : {"allreduce", "burn", "corruption"}) rig.order.add_skip(check);
  rig.Serve();
  v1::CheckSpec spec;
  spec.set_run("r");
  const auto as = [&](const std::string& uid) {
    return Must(
        Run({.argv = {"setpriv", "--reuid", uid, "--regid", uid, "--clear-groups",
                      rig.dir / "mgmt-agent", "check", rig.host.dir, rig.host.root_dir, "job"},
             .input = absl::Base64Escape(spec.SerializeAsString())}));
  };
  CHECK_CONTAINS(as("4002").err, "only root and Slurm's user");
  CHECK(as("4001").exit_code == 0);
  rig.server.reset();
  REQUIRE(rig.results.size() == 1);
  CHECK(FigureOf(rig.results[0], "nvme_read", "nvme0n1") == 6500);

  INFO("nor does a job run a launcher of another user's");
  const std::string launcher = rig.host.dir + "/mgmt-check.sh";
  Must(WriteFile(launcher, "echo ran; exit"));
  // The script's other place is the host's own.
  const std::string script = absl::StrReplaceAll(kEnterCheckMode, {{"/run/", rig.dir / "none/"}});
  const Command job{.argv = {"sh", "-c", script},
                    .env = {{"SLURM_CONF", rig.host.dir + "/slurm/slurm.conf"}}};
  CHECK(Must(Run(job)).out == "ran\n");
  // A user namespace may have no other user.
  if (chown(launcher.c_str(), 4002, 4002) == 0) CHECK(Must(Run(job)).out.empty());
}

}  // namespace
}  // namespace mgmt::agent::active
