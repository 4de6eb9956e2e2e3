#include <sys/stat.h>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "agent/health/hook_scripts.h"
#include "agent/health/imex.h"
#include "tests/agent/health_rig.h"

namespace mgmt::agent {
namespace {

TEST_CASE("The prolog refuses a new job on a faulty node, and no other", "[jobs]") {
  HealthRig rig;
  Must(MakeDirectories(rig.dir / "prolog.d"));
  rig.AddScript("prolog.d/a", "echo a $SLURM_JOB_ID >> ran");
  rig.AddScript("prolog.d/b", "echo b $SLURM_JOB_ID >> ran");
  rig.SlurmConf() += "Prolog=" + rig.dir / "prolog.d/*\n";
  rig.StartSlurmctld();
  rig.StartAgent();
  REQUIRE(rig.Join().empty());
  rig.Slurm("srun true");
  CHECK(rig.Text("ran") == "b 1\na 1\n");
  const auto reason = [&] { return rig.Slurm("sinfo -h -o %E"); };
  const auto resume = [&] { rig.Slurm("scontrol update NodeName=n-1 State=RESUME"); };

  // Its first step, and so its prolog, comes only after the fault.
  rig.Slurm("salloc --no-shell");
  rig.Touch("fault");
  REQUIRE(rig.Round().findings_size() == 1);
  rig.Slurm("sbatch -o /dev/null --wrap 'touch started'");
  CHECK(Eventually(
      [&] { return rig.Slurm("squeue -h -j 3 -O RestartCnt:1,State:7") == "1PENDING\n"; }));
  CHECK_CONTAINS(reason(), "mgmt: health: probe");
  CHECK(rig.Slurm("squeue -h -j 3 -o %Q") != "0\n");
  CHECK_FALSE(rig.Has("started"));
  rig.Slurm("scancel 3; scontrol update NodeName=n-1 State=DRAIN Reason=mine");
  CHECK(rig.Slurm("srun --jobid 2 echo first; srun --jobid 2 echo later") == "first\nlater\n");
  CHECK(rig.Text("ran") == "b 1\na 1\nb 2\na 2\n");
  CHECK(reason() == "mine\n");
  rig.Slurm("scancel 2");

  rig.order.add_dismissed(FaultKey(rig.health->findings(0)));
  REQUIRE(rig.Round().findings_size() == 1);
  resume();
  rig.StartJob("overruled");
  rig.Remove("overruled");

  rig.order.clear_dismissed();
  rig.Round();
  rig.agent.reset();
  REQUIRE(rig.Has("root/run/mgmt-agent/verdict"));
  rig.StartJob("unwatched");
  rig.Remove("unwatched");
  CHECK(reason() == "none\n");
  rig.AwaitNoJob();
}

TEST_CASE("The site's own prologs run as its Slurm would run them") {
  const TempDir dir;
  const auto script = [&](const std::string& name, const std::string& text) {
    Must(WriteFile(dir / name, "#!/bin/sh\n" + text, 0755));
  };
  script("a b", "echo a");
  script("c", "echo c; exit 3");
  script("d", "echo d");
  // The verdict has it start an agent that is not there.
  Must(WriteFile(dir / "verdict", ""));
  const health::HookPlan plan{.scripts_dir = dir / "hooks",
                              .run_dir = dir.path(),
                              .agent = dir / "gone",
                              .programs = {.bin_dirs = {dir.path()}}};
  std::string conf;
  const auto run = [&](const std::string& version, const std::string& lines) {
    script("slurmd", "echo slurm " + version);
    conf = Must(health::AddHooks(absl::StrReplaceAll(lines, {{"$D", dir.path().string()}}), plan));
    const std::vector<std::string> quoted = absl::StrSplit(conf, '"');
    const Output output = Must(Run({.argv = {quoted.at(1)}}));
    return absl::StrCat(output.out, output.exit_code);
  };
  CHECK(run("22.05.8", "PrologFlags=Alloc\n#Prolog=$D/c\n") == "0");
  CHECK(run("25.11.5", "prolog = \"$D/a b\"\n") == "a\n0");
  CHECK(run("23.11.1", "Prolog=$D/c\nProlog=$D/d\n") == "d\n0");
  CHECK_CONTAINS(conf, "\n#Prolog=" + dir / "d\n");
  CHECK(run("23.11.1", "Prolog=$D/[ad]*\n") == "d\na\n0");
  CHECK(run("23.11.1", "Prolog=$D/[acd]*\n") == "d\nc\n3");
  CHECK(run("23.11.1", "Prolog=$D/none*\n") == "127");
  CHECK(run("24.05.0", "Prolog=$D/c\nProlog=$D/d\n") == "0");
  CHECK_CONTAINS(conf, "\nProlog=" + dir / "c\nProlog=" + dir / "d\n");
  CHECK_FALSE(absl::StrContains(conf, "Epilog"));
}

v1::HostTable TwoRacks() {
  v1::HostTable table;
  for (int i = 0; i < 5; ++i) {
    v1::HostTable::Host& host = *table.add_hosts();
    host.set_name(absl::StrCat(i < 3 ? "gb-a-" : "gb-b-", i));
    host.set_address(absl::StrCat("10.0.0.", i));
    host.set_alternate_name(i < 4 ? "gb-1" : "");
    host.set_nvlink_domain(i < 3 ? "a" : "b");
  }
  return table;
}

TEST_CASE("A job's IMEX domain is its nodes in this rack, or the rack where it may share them") {
  const auto domain = [](const std::string& node, const std::string& lines,
                         bool component = false) {
    health::ImexSettings settings{.gpus = 4};
    health::FindRack(TwoRacks(), node, settings);
    const std::string other_task =
        "JobId=70 \n  Nodes=gb-a-[0-2] CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)\n";
    return health::ImexDomainOf({"7", node, component}, "JobId=7 \n" + lines + other_task,
                                settings);
  };
  using Lines = std::vector<std::string>;
  const std::string whole =
      "  Nodes=gb-a-[0,2],gb-b-3 CPU_IDs=0-9 Mem=0 GRES=nic:1(IDX:0),gpu:GB200:4(IDX:0-3)\n";
  const std::string part = "  Nodes=gb-a-1,gb-b-4 CPU_IDs=0 Mem=0 GRES=gpu:2(IDX:0,3)\n";
  CHECK(domain("gb-a-2", whole) == Lines{"10.0.0.0", "10.0.0.2"});
  CHECK(domain("gb-b-3", whole) == Lines{"10.0.0.3"});
  CHECK(domain("gb-a-1", part).empty());
  CHECK(domain("gb-a-1", "  Nodes=gb-a-[0-1] CPU_IDs=0 Mem=0 GRES=\n").empty());
  const Lines rack = domain("gb-a-0", whole + part);
  REQUIRE(rack.size() == 18);
  CHECK(rack.back() == "gb-a-17");
  CHECK(domain("gb-a-1", whole + part) == rack);
  CHECK(domain("gb-a-0", whole, true) == rack);
  CHECK(domain("gb-b-4", whole + part) == Lines{"10.0.0.3", "10.0.0.4"});
  CHECK(domain("elsewhere", whole).empty());
}

TEST_CASE("Jobs that share a node share its IMEX service, which ends with the last") {
  HealthRig rig;
  Must(MakeDirectories(rig.dir / "root/etc/nvidia-imex"));
  rig.AddScript("bin/scontrol",
                "echo \"JobId=$4 \"; echo ' Nodes=gb-a-[0-1] CPU_IDs=0 Mem=0 GRES=gpu:1(IDX:0)'");
  rig.AddScript("bin/squeue", "echo 1; echo 2");
  health::ImexSettings settings{.root_dir = rig.dir / "root",
                                .device_dir = rig.dir / "dev",
                                .proc_dir = rig.dir / "proc",
                                .service_command = {rig.dir / "bin/units"},
                                .gpus = 4};
  health::FindRack(TwoRacks(), "gb-a-0", settings);
  Must(WriteFile(rig.dir / "imex.json", health::ImexSettingsText(settings)));
  const auto hook = [&](const std::string& name, const std::string& job) {
    rig.Touch("calls");
    Must(RunChecked(
        {.argv = {kAgentProgram, "hook", name, rig.dir.path()},
         .env = {
             {"PATH", rig.env["PATH"]}, {"SLURM_JOB_ID", job}, {"SLURMD_NODENAME", "gb-a-0"}}}));
    return rig.Text("calls");
  };
  // Its epilog never runs, and Slurm forgets it.
  CHECK(hook("prolog", "9") == "restart nvidia-imex\n");
  CHECK(hook("prolog", "1") == "restart nvidia-imex\n");
  CHECK(hook("prolog", "2") == "start nvidia-imex\n");
  CHECK(hook("epilog", "1").empty());
  CHECK(hook("epilog", "3").empty());
  CHECK(rig.Text("root/etc/nvidia-imex/nodes_config.cfg") ==
        absl::StrJoin(settings.rack, "\n") + "\n");
  CHECK(hook("epilog", "2") == "stop nvidia-imex\n");
  CHECK(rig.Text("root/etc/nvidia-imex/nodes_config.cfg").empty());
  CHECK(rig.Text("hooks.log").empty());
}

TEST_CASE("A GPU job has IMEX from its start to its end", "[jobs]") {
  HealthRig rig;
  Must(MakeDirectories(rig.dir / "root/etc/nvidia-imex"));
  Must(MakeDirectories(rig.dir / "proc"));
  // Numbers from 240 are for local use.
  Must(WriteFile(rig.dir / "proc/devices", "  1 mem\n240 nvidia-caps-imex-channels\n"));
  rig.AddScript("epilog", "echo site >> calls");
  rig.SlurmConf() += "Epilog=" + rig.dir / "epilog\n";
  rig.order.set_imex(true);
  rig.StartSlurmctld();
  rig.StartAgent();
  v1::AgentOrder hosts;
  *hosts.mutable_hosts() = TwoRacks();
  hosts.mutable_hosts()->mutable_hosts(0)->set_name("n-1");
  rig.daemon.Send(hosts);
  REQUIRE(rig.Join().empty());
  rig.StartJob("training", "--gres=gpu:2");
  CHECK(rig.Text("root/etc/nvidia-imex/nodes_config.cfg") == "10.0.0.0\n");
  if (mknod((rig.dir / "trial").c_str(), S_IFCHR, 240 << 8) == 0) {
    CHECK(std::filesystem::is_character_file(rig.dir / "dev/nvidia-caps-imex-channels/channel0"));
  } else {
    WARN("skipped the channel: devices cannot be made here");
  }
  rig.Slurm("srun true");
  CHECK(Eventually([&] { return rig.Text("calls") == "restart nvidia-imex\nsite\n"; }));
  rig.Remove("training");
  CHECK(Eventually(
      [&] { return rig.Text("calls") == "restart nvidia-imex\nsite\nstop nvidia-imex\nsite\n"; }));
}

}  // namespace
}  // namespace mgmt::agent
