#include "proto/check_job.h"
#include "tests/agent/health_rig.h"

namespace mgmt::agent {
namespace {

// It refuses while the file `held` exists, unless slurmd has been stopped.
constexpr char kResettingSmi[] = R"script([ "$1" = --gpu-reset ] || exit 0
echo "reset with $(ls units | wc -l) running" >> calls
while [ -e slow ]; do sleep 0.05; done
[ -e broken ] && { echo "Unknown Error"; exit 255; }
state=$(cut -d' ' -f3 "/proc/$(head -1 agent/slurmd.process)/stat")
[ -e held ] && [ "${state:-Z}" != Z ] && { echo "GPU 0: In use by another client"; exit 255; }
exit 0
)script";

void GiveGpuTool(HealthRig& rig, const std::string& vendor, const std::string& tool,
                 const std::string& script) {
  rig.AddScript(tool, script);
  rig.order.set_gpu_vendor(vendor);
  v1::Setting& place = *rig.order.add_tools();
  place.set_key(tool);
  place.add_value(rig.dir / tool);
}

TEST_CASE("An on-demand node starts slurmd only past its gate, and reports on each stream") {
  HealthRig rig;
  rig.Touch("fault");
  rig.order.set_gate(v1::PASSIVE_GATE);
  rig.StartAgent();
  CHECK_CONTAINS(rig.Join(), "health: probe");
  REQUIRE(rig.health);
  REQUIRE(rig.health->findings_size() == 1);
  CHECK(IsFault(rig.health->findings(0)));
  CHECK(rig.Pid("slurmd") == 0);

  rig.Remove("fault");
  CHECK(rig.Round().findings().empty());
  rig.Await([&] { return rig.progress->error().empty(); });
  CHECK(rig.Pid("slurmd") != 0);

  rig.daemon.Stop();
  rig.Touch("fault");
  rig.agent.emplace(rig.Agent(), rig.dir / "agent.log");
  INFO("a new agent checks by the stored order while the daemon is away");
  CHECK(Eventually([&] { return rig.Has("root/run/mgmt-agent/verdict"); }));
  rig.daemon.Start();
  rig.AwaitNewStream();
  rig.health.reset();
  CHECK(rig.Join().empty());
  rig.Await([&] { return rig.health.has_value(); });
  CHECK(rig.health->findings_size() == 1);
  CHECK(rig.health->round() == rig.order.round());

  rig.order.set_enabled(false);
  const v1::HealthReport unchecked = rig.Round(v1::RESET_GPU);
  CHECK(unchecked.findings().empty());
  CHECK(unchecked.remedy_error().empty());
  CHECK_FALSE(rig.Has("root/run/mgmt-agent/verdict"));
  CHECK(
      Eventually([&] { return !absl::StrContains(rig.Text("agent/slurm/slurm.conf"), "Prolog"); }));
}

TEST_CASE("The gate waits for a check that is still settling after the boot") {
  HealthRig rig;
  Must(MakeDirectories(rig.dir / "proc"));
  Must(WriteFile(rig.dir / "proc/uptime", "5.00 5.00\n"));
  rig.Touch("fault");
  rig.order.set_gate(v1::PASSIVE_GATE);
  rig.StartAgent();
  rig.SendOrder();
  rig.SendAssignment();
  const v1::HealthReport early = rig.Round();
  REQUIRE(early.findings_size() == 1);
  CHECK(early.findings(0).severity() == v1::Finding::SETTLING);
  CHECK(rig.Pid("slurmd") == 0);
  rig.Remove("fault");
  rig.Await([&] { return rig.progress.has_value(); });
  CHECK(rig.progress->error().empty());
  CHECK(rig.Pid("slurmd") != 0);
}

TEST_CASE("An adopted node reports and serves check jobs, and keeps its drives") {
  HealthRig rig;
  Must(WriteFile(rig.dir / "token", absl::StrCat("mgmt1,", rig.daemon.endpoint(), ",",
                                                 rig.daemon.fingerprint(), ",secret\n")));
  rig.agent.emplace(
      Command{.argv = {kAgentProgram, "node", "--token-file", rig.dir / "token"}, .env = rig.env},
      rig.dir / "agent.log");
  rig.daemon.AwaitHello();
  rig.Touch("fault");
  rig.order.set_job_uid(geteuid());
  CHECK(rig.Round().findings_size() == 1);

  v1::CheckSpec spec;
  spec.set_run("daily");
  Must(RunChecked({.argv = {"sh", "-c",
                            absl::StrReplaceAll(CheckJobScript(spec),
                                                {{" /run/", " " + rig.dir / "root/run/"}})},
                   .env = {{"SLURM_CONF", rig.dir / "root/etc/slurm/slurm.conf"}}}));
  rig.Await([&] { return rig.health->results_size() == 1; });
  CHECK(rig.health->results(0).run() == "daily");

  rig.Order(v1::NodeTask::REBUILD_LOCAL_DISK, {"raid0"});
  CHECK_CONTAINS(rig.AwaitResult().error(), "does not manage its host's drives");
}

TEST_CASE("A reset stops what holds the GPUs, starts it again whatever happens, and is done once") {
  HealthRig rig;
  GiveGpuTool(rig, "nvidia", "nvidia-smi", kResettingSmi);
  rig.Touch("units/nvidia-dcgm");
  rig.Touch("units/nvidia-fabricmanager");
  const std::string stops = "stop nvidia-dcgm\nstop nvidia-fabricmanager\n";
  const std::string reset = "reset with 0 running\n";
  const std::string starts = "start nvidia-fabricmanager\nstart nvidia-dcgm\n";
  const auto take_calls = [&] {
    const std::string calls = rig.Text("calls");
    rig.Touch("calls");
    return calls;
  };
  rig.StartAgent();
  REQUIRE(rig.Join().empty());
  const pid_t slurmd = rig.Pid("slurmd");
  CHECK(rig.Round(v1::RESET_GPU).remedy_error().empty());
  CHECK(take_calls() == stops + reset + starts);

  rig.Touch("broken");
  CHECK_CONTAINS(rig.Round(v1::RESET_GPU).remedy_error(), "Unknown Error");
  CHECK(take_calls() == stops + reset + starts);
  CHECK(rig.Pid("slurmd") == slurmd);
  rig.Remove("broken");

  rig.Touch("held");
  CHECK(rig.Round(v1::RESET_GPU).remedy_error().empty());
  CHECK(take_calls() == stops + reset + reset + starts);
  REQUIRE(Eventually([&] { return rig.Pid("slurmd") != 0; }));
  CHECK_FALSE(rig.ClaimsFreshBoot());
  rig.Remove("held");

  rig.Touch("slow");
  rig.order.set_round("cut short");
  rig.SendOrder();
  REQUIRE(Eventually([&] { return rig.Text("calls") == stops + reset; }));
  rig.agent.emplace(rig.Agent(), rig.dir / "agent.log");
  rig.AwaitNewStream();
  rig.Remove("slow");
  CHECK(rig.Join().empty());
  rig.Await([&] { return rig.health->round() == "cut short"; });
  CHECK_CONTAINS(rig.health->remedy_error(), "the agent ended");
  CHECK(take_calls() == stops + reset + starts);

  rig.order.set_service("--all");
  CHECK_CONTAINS(rig.Round(v1::RESTART_SERVICE).remedy_error(), "is no service");
  rig.order.set_service("nvidia-fabricmanager");
  CHECK(rig.Round(v1::RESTART_SERVICE).remedy_error().empty());
  CHECK(take_calls() == "restart nvidia-fabricmanager\n");

  GiveGpuTool(rig, "amd", "amd-smi", "[ $1 = reset ] && echo \"$*\" >> calls; cat answer");
  Must(WriteFile(rig.dir / "answer", "GPU: 0\n    GPU_RESET: Successfully reset GPU\n"));
  CHECK(rig.Round(v1::RESET_GPU).remedy_error().empty());
  CHECK(take_calls() == "reset --gpureset --gpu all\n");
  Must(WriteFile(rig.dir / "answer", "GPU: 0\n    GPU_RESET: Failed to reset GPU\n"));
  CHECK_CONTAINS(rig.Round(v1::RESET_GPU).remedy_error(), "Failed to reset");
}

TEST_CASE("A busy node takes no remedy, and says when its last step has ended", "[jobs]") {
  HealthRig rig;
  rig.StartSlurmctld();
  rig.StartAgent();
  REQUIRE(rig.Join().empty());
  rig.StartJob("first");
  const std::string second = rig.StartJob("second");
  rig.order.set_draining(true);
  rig.order.set_service("nvidia-fabricmanager");
  rig.Remove("first");
  REQUIRE(Eventually([&] { return rig.Slurm("squeue -h -o %i") == second + "\n"; }));
  rig.Order(v1::NodeTask::REBUILD_LOCAL_DISK, {"raid0"});
  CHECK_CONTAINS(rig.AwaitResult().error(), "job " + second + " is on the node");
  const v1::HealthReport refusal = rig.Round(v1::RESTART_SERVICE);
  CHECK(refusal.remedy_error() == "job " + second + " is on the node");
  CHECK(refusal.times_emptied() == 0);
  CHECK_FALSE(rig.Has("calls"));
  rig.Remove("second");
  rig.Await([&] { return rig.health->times_emptied() > 0; });
  CHECK(rig.Round(v1::RESTART_SERVICE).remedy_error().empty());
  rig.AwaitNoJob();
}

}  // namespace
}  // namespace mgmt::agent
