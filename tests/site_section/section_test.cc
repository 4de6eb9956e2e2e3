// The section `slurm` and `mgmt import`, through the programs and a real Slurm.
#include "tests/fixture/sandbox.h"
#include "tests/site_conf/every_parameter.h"

namespace mgmt::testing {
namespace {

void MustApply(const Sandbox& box, const std::string& file) {
  const Output applied = box.Apply(file, {"--prune"});
  INFO(applied.out << applied.err);
  REQUIRE(applied.exit_code == 0);
}

// Each of `parts` is followed by a space, with any padding around '=' removed.
void CheckReported(const Sandbox& box, const std::string& command, const Words& parts) {
  const std::string shown = box.Shell(command + " | tr -s ' \\n' ' ' | sed 's/ = /=/g'") + " ";
  CAPTURE(command);
  for (const std::string& part : parts) CHECK_CONTAINS(shown, part + " ");
}

void CheckEveryValueIsReported(const Sandbox& box) {
  CheckReported(box, "scontrol show config",
                {"MaxArraySize=2002", "KillWait=41", "MinJobAge=301", "WaitTime=2",
                 "Licenses=ansys:2,matlab:5", "PreemptMode=REQUEUE", "TaskProlog=/bin/true",
                 "HealthCheckProgram=/bin/true", "TopologyPlugin=topology/tree",

                 "InteractiveStepOptions=--interactive --preserve-env --pty $SHELL"});
  CheckReported(box, "scontrol show node fat2",
                {"NodeAddr=127.0.0.12", "NodeHostName=host2", "BcastAddr=127.0.0.22", "Port=7001",
                 "CPUTot=16", "CoresPerSocket=4", "Sockets=2", "ThreadsPerCore=2",
                 "RealMemory=64000", "TmpDisk=900", "Weight=5", "CoreSpecCount=1",
                 "MemSpecLimit=1000", "CpuBind=cores", "AvailableFeatures=big,fast",
                 "Gres=gpu:a100:2,bandwidth:4G", R"(Reason=new disk #2 in C:\bay)"});
  CheckReported(box, "scontrol show node thin",
                {"CPUSpecList=0,1", "TmpDisk=10", "Reason=in repair"});
  CheckReported(box, "scontrol -a show partition batch",
                {"Nodes=fat[1-2],thin",
                 "State=DRAIN",
                 "AllocNodes=head",
                 "AllowAccounts=root",
                 "AllowGroups=root",
                 "AllowQos=normal",
                 "Alternate=spare",
                 "CpuBind=sockets",
                 "DefMemPerCPU=1700",
                 "MaxMemPerCPU=1750",
                 "JobDefaults=DefCpuPerGPU=2,DefMemPerGPU=4000",
                 "DefaultTime=00:30:00",
                 "MaxTime=1-12:00:00",
                 "DisableRootJobs=YES",
                 "ExclusiveUser=YES",
                 "GraceTime=20",
                 "Hidden=YES",
                 "LLN=YES",
                 "MaxCPUsPerNode=12",
                 "MaxNodes=2",
                 "MinNodes=1",
                 "OverSubscribe=FORCE:2",
                 "OverTimeLimit=5",
                 "PreemptMode=CANCEL",
                 "PriorityJobFactor=3",
                 "PriorityTier=4",
                 "QoS=normal",
                 "ReqResv=YES",
                 "RootOnly=YES",
                 "ResumeTimeout=500",
                 "SuspendTimeout=50",
                 "SelectTypeParameters=CR_CORE",
                 "TRESBillingWeights=CPU=1.0,Mem=0.25G"});
  CheckReported(box, "scontrol -a show partition spare",
                {"DenyAccounts=root", "DenyQos=normal", "DefMemPerNode=1", "MaxMemPerNode=2",
                 "OverSubscribe=EXCLUSIVE"});
  CheckReported(box, "scontrol show topology", {"SwitchName=leaf1 Level=0 LinkSpeed=100"});
  CheckReported(box, "sacctmgr show config", {"PurgeJobAfter=13", "ArchiveDir=/var/tmp"});
}

// slurmd ends on a file that it cannot parse. Slurm reads oci.conf only for a container.
void CheckNodesReadTheirFiles(const Sandbox& box) {
  const std::string srun = "srun --partition=cpu --chdir=/ ";
  CHECK(box.Shell(srun + "sh -c 'ls -A /tmp; ls /var/spool/job-scratch | wc -l'") == "1");
  const std::string bundle = R"({"process": {"args": [], "env": []}, "root": {"path": "/"}})";
  box.ShellOn("small-1", "mkdir -p /opt/bundle; echo '" + bundle + "' >/opt/bundle/config.json");
  CHECK_CONTAINS(box.Exec({"sh", "-c", srun + "--container=/opt/bundle true"}).out, "run small-1");
}

void CheckImportChangesNothing(const Sandbox& box) {
  const Output imported = box.Exec({"mgmt", "import"});
  INFO(imported.out << imported.err);
  REQUIRE(imported.exit_code == 0);
  const Json plan = box.Mgmt({"plan", "-f", box.Write("imported.yaml", imported.out)});
  CHECK(plan.at("slurm_action") == "none");
  const std::string report =
      "scontrol -a show partition; scontrol show config | tail -n +2 | grep -v HASH_VAL";
  const std::string before = box.Shell(report);
  MustApply(box, imported.out);
  CHECK(box.Shell(report) == before);
}

TEST_CASE("Slurm runs on an import of its own files, and reports every declared value") {
  if (!CanIsolate()) return;
  const Sandbox box({.cluster = ClusterText({{"cpu", {CpuType("small", 1)}}}),
                     .slurm_conf = "MaxArraySize=77\nNodeName=DEFAULT Procs=2\n"
                                   "NodeName=old[1-2] Feature=x State=FUTURE\n"
                                   "PartitionName=old Nodes=old[1-2] Priority=3\n",
                     .idle_seconds = 600,
                     .flags = {"--accounting"}});
  const Output typo = box.Apply("slurm:\n  partitions:\n    new: {nodes: 'old[1-3]'}\n");
  CHECK(typo.exit_code == 1);
  CHECK_CONTAINS(typo.err, "cluster.yaml:3: ");
  CHECK_CONTAINS(typo.err, "there is no node or nodeset old3");

  const std::string other =
      box.Write("other.conf", "ClusterName=a\nColour=red\nPartitionName=p QOS=unknown\n");
  const std::string warnings = box.Exec({"mgmt", "import", other}).err;
  CHECK_CONTAINS(warnings, "Warning: " + other + ":2: colour is left out");
  CHECK_CONTAINS(warnings, "Warning: `plan` refuses this: ");
  const std::string small = box.Write("small.yaml", "slurm: {slurm_conf_override: {KillWait: 9}}");
  CHECK_CONTAINS(box.Run({"mgmt", "plan", "-f", small}), "\n # Written by mgmtd");

  CheckImportChangesNothing(box);
  const std::string release = box.Shell("scontrol --version | grep -o '[0-9][0-9]\\.[0-9][0-9]'");
  const std::string every = EveryParameter(box.Path(""), release);
  box.Write("switches", "SwitchName=leaf2 Nodes=extra,small-1\n");
  MustApply(box, every);
  CheckEveryValueIsReported(box);
  CheckNodesReadTheirFiles(box);
  const std::string exported = box.Run({"mgmt", "export"});
  CHECK_FALSE(absl::StrContains(exported + box.Log("mgmtd.log"), "sesame"));
  CHECK(box.Mgmt({"plan", "-f", box.Write("exported.yaml", exported)}).at("changes").empty());
}

}  // namespace
}  // namespace mgmt::testing
