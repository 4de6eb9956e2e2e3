// A site's own file runs in the sandbox as it is, and sandboxes share a slurmdbd.
#include <filesystem>

#include "tests/fixture/sandbox.h"

namespace mgmt::testing {
namespace {

constexpr char kProductionSlurm[] = R"(slurm:
  manage_slurm_conf: true
  cluster_name: prod
  slurmctld_host: [head1(10.1.0.1), head2(10.1.0.2)]
  slurmctld_port: 7817
  slurmd_port: 7818
  slurm_user: slurm
  state_save_location: /nfs/mgmt-rehearsal/state
  slurmd_spool_dir: /var/spool/mgmt-rehearsal
  log_dir: /var/log/mgmt-rehearsal
  cgroup_constrain_cores: true
  slurmdbd: true
  slurmdbd_storage_host: db.example.com
  slurmdbd_storage_loc: prod_db
  slurm_conf_override:
    AccountingStorageHost: dbd.example.com
    AccountingStorageType: accounting_storage/slurmdbd
    JobAcctGatherType: jobacct_gather/cgroup
    MaxArraySize: 4321
    MpiDefault: pmix
    PluginDir: /usr/lib64/slurm
    ProctrackType: proctrack/cgroup
    SelectType: select/cons_tres
    TaskPlugin: task/affinity,task/cgroup
  nodes:
    old-1: {cpus: 4, state: FUTURE}
  partitions:
    old: {nodes: old-1}
)";

TEST_CASE("A file for other hosts, paths and plugins runs a job, with or without queues at first") {
  if (!CanIsolate()) return;
  const std::string queues = ClusterText({{"cpu", {CpuType("cpu", 1)}}});
  CHECK(Sandbox({.cluster = kProductionSlurm}).Run({"sinfo", "-h", "--format=%R"}) == "old");

  const Sandbox box({.cluster = queues + kProductionSlurm});
  CHECK(box.Shell("scontrol show config | awk '/^(ClusterName|MaxArraySize)/ {print $3}'") ==
        "prod\n4321");
  const std::string job = box.Sbatch({"--partition=cpu"}, "srun true");
  box.AwaitJob(job);
  CHECK(Eventually(
      [&] {
        return box.Run({"sacct", "-nXP", "-j", job, "-o", "Cluster,State"}) == "prod|COMPLETED";
      },
      kPatience));
  for (const char* path :
       {"/nfs/mgmt-rehearsal", "/var/spool/mgmt-rehearsal", "/var/log/mgmt-rehearsal"}) {
    CHECK(!std::filesystem::exists(path));
  }
}

TEST_CASE("A sandbox that joins another shares its slurmdbd, and each reaches the other's Slurm") {
  const Sandbox first({.flags = {"--accounting", "--cluster-name=a"}});
  const Sandbox second({.cluster = ClusterText({{"far", {CpuType("far", 1)}}}),
                        .flags = {"--join", first.dir(), "--cluster-name=b"}});
  const auto sees = [](const Sandbox& box, const std::string& cluster, const std::string& queue) {
    return Eventually(
        [&] { return absl::StrContains(box.Exec({"sinfo", "-M", cluster}).out, queue); },
        kPatience);
  };
  CHECK(sees(first, "b", "far"));
  CHECK(sees(second, "a", "gpu"));

  const TempDir temp;
  const auto refusal = [&](const std::string& other, const std::string& name) {
    return Must(Run({.argv = {(MGMT_BIN_DIR "/mgmt-sandbox"), "up", temp / "box", "--join", other,
                              "--cluster-name", name}}))
        .err;
  };
  CHECK_CONTAINS(refusal(first.dir(), "B"), "give another --cluster-name");
  CHECK_CONTAINS(refusal(second.dir(), "c"), "runs no slurmdbd");

  first.Kill("slurmdbd");
  CHECK(second.Exec({"sacctmgr", "list", "cluster"}).exit_code != 0);
  first.Start("slurmdbd");
  CHECK(second.Run({"sacctmgr", "-nP", "list", "cluster", "format=cluster"}) == "a\nb");
}

}  // namespace
}  // namespace mgmt::testing
