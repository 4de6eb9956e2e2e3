// What the keys of a cluster file become in Slurm and in the cloud.
#include <set>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/files.h"
#include "tests/e2e/helpers.h"

namespace mgmt::testing {
namespace {

using Plugins = std::set<std::string>;

const Words kSshKeys = {"ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIExampleExampleExample first",
                        "ssh-rsa AAAAB3NzaC1yc2EAAAADAQABAAABAQExampleExample second"};

Plugins EnabledPlugins(const Json& launch) {
  Plugins enabled;
  for (const Json& plugin : launch.at("agentConfig").at("pluginsConfig")) {
    if (plugin.at("desiredState") == "ENABLED")
      enabled.insert(plugin.at("name").get<std::string>());
  }
  return enabled;
}

Json OnlyLaunch(const Sandbox& box, const std::string& node) {
  const Json requests = LaunchRequests(box, node);
  REQUIRE(requests.size() == 1);
  return requests[0];
}

void CheckCommonDetails(const Sandbox& box, const Json& launch, const std::string& queue) {
  CAPTURE(queue);
  CHECK(launch.at("compartmentId") == kCompartment);
  CHECK(launch.at("createVnicDetails") == Json{{"subnetId", kSubnet}, {"assignPublicIp", false}});
  CHECK(launch.at("agentConfig").at("isManagementDisabled") == true);
  CHECK(launch.at("agentConfig").at("isMonitoringDisabled") == false);
  CHECK(launch.at("sourceDetails").at("bootVolumeVpusPerGB") == 30);
  const Json& tags = launch.at("freeformTags");
  CHECK(tags.at("mgmt_controller") == Settings(box).at("controller_id"));
  CHECK(tags.at("cluster_name") == queue);
  CHECK(tags.at("parent_cluster") == queue);
  CHECK(launch.at("metadata").at("ssh_authorized_keys") == absl::StrJoin(kSshKeys, "\n"));
  std::string script;
  CHECK(absl::Base64Unescape(launch.at("metadata").at("user_data").get<std::string>(), &script));
  CHECK(script.starts_with("#!/bin/sh\n"));
  CHECK_CONTAINS(script, "--ca-fingerprint");
}

TEST_CASE("oci-hpc's queues.conf applies unchanged, and runs an RDMA GPU job and a Flex job") {
  const Sandbox box({.cluster = Must(ReadFile(DataFile("queues.conf")))});
  CHECK(SortedLines(box.Run({"sinfo", "--all", "--noheader", "--format=%P %D"})) ==
        Words{"compute* 0", "cpu 200", "default-healthcheck 0", "mgmt-gate 0", "ondemand 100"});
  CHECK(box.Mgmt({"status"}).at("types").size() == 4);
  Json settings = Settings(box);
  settings["ssh_authorized_keys"] = kSshKeys;
  RestartWith(box, settings);

  const std::string gpu_job = box.Sbatch({"--partition=ondemand", "--nodes=2", "--gres=gpu:8"},
                                         "srun printenv CUDA_VISIBLE_DEVICES");
  const std::string cpu_job =
      box.Sbatch({"--partition=cpu", "--exclusive"}, "printenv SLURM_CPUS_ON_NODE");
  box.AwaitJob(gpu_job);
  box.AwaitJob(cpu_job);
  CHECK(box.JobField(gpu_job, "NodeList") == "GPU-OD-[1-2]");
  CHECK(SortedLines(box.JobOutput(gpu_job)) == Words(2, "0,1,2,3,4,5,6,7"));
  CHECK(box.JobOutput(cpu_job) == "16\n");

  const Json gpu = OnlyLaunch(box, "GPU-OD-1");
  CheckCommonDetails(box, gpu, "ondemand");
  CHECK(gpu.at("shape") == kGpuShape);
  CHECK(gpu.at("availabilityDomain") == kDomain1);
  CHECK(gpu.at("sourceDetails").at("imageId") == kGpuImage);
  CHECK(gpu.at("sourceDetails").at("bootVolumeSizeInGBs") == 256);
  CHECK(!gpu.contains("shapeConfig"));
  CHECK(EnabledPlugins(gpu) == Plugins{"Compute HPC RDMA Authentication",
                                       "Compute HPC RDMA Auto-Configuration",
                                       "Compute RDMA GPU Monitoring"});
  const Json groups = box.Calls("CreateComputeCluster");
  REQUIRE(groups.size() == 1);
  CHECK(gpu.at("computeClusterId") == groups[0].at("response").at("id"));
  CHECK(gpu.at("computeClusterId") == OnlyLaunch(box, "GPU-OD-2").at("computeClusterId"));

  const Json cpu = OnlyLaunch(box, "cpu-1");
  CheckCommonDetails(box, cpu, "cpu");
  CHECK(cpu.at("availabilityDomain") == kDomain2);
  CHECK(cpu.at("shapeConfig") == Json{{"ocpus", 8}, {"memoryInGBs", 64}});
  CHECK(cpu.at("sourceDetails").at("bootVolumeSizeInGBs") == 100);
  CHECK(!cpu.contains("computeClusterId"));
  CHECK(EnabledPlugins(cpu).empty());

  box.CheckDrainsToZero();
  CHECK(box.Instances().size() == 3);
}

TEST_CASE("Types without SMT, preemptible or in an existing compute cluster launch as declared") {
  const std::string group = "ocid1.computecluster.oc1.phx.aaaaaaaaexisting";
  const Sandbox box(
      {.cluster = ClusterText(
           {{"mixed",
             {CpuType("single", 1, {{"hyperthreading", "false"}}),
              CpuType("spot", 1, {{"preemptible", "true"}, {"boot_volume_vpus_per_gb", "10"}}),
              GpuType("placed", 1, {{"compute_cluster_id", group}})},
             {{"idle_seconds", "2"}, {"boot_timeout_seconds", "700"}}}}),
       .idle_seconds = -1});
  const std::string partition = box.Run({"scontrol", "show", "partition", "mixed"});
  CHECK_CONTAINS(absl::StrReplaceAll(partition + " ", {{"\n", " "}}), "SuspendTime=2 ");
  CHECK_CONTAINS(partition, "ResumeTimeout=700 ");

  const std::string job = box.Sbatch({"--nodes=3", "--exclusive"},
                                     "srun sh -c 'echo $SLURMD_NODENAME $SLURM_CPUS_ON_NODE'");
  box.AwaitJob(job);
  CHECK(SortedLines(box.JobOutput(job)) == Words{"placed-1 224", "single-1 2", "spot-1 4"});
  CHECK(OnlyLaunch(box, "single-1").at("platformConfig").at("isSymmetricMultiThreadingEnabled") ==
        false);
  const Json spot = OnlyLaunch(box, "spot-1");
  CHECK(spot.at("preemptibleInstanceConfig").at("preemptionAction").at("type") == "TERMINATE");
  CHECK(spot.at("sourceDetails").at("bootVolumeVpusPerGB") == 10);
  CHECK(OnlyLaunch(box, "placed-1").at("computeClusterId") == group);
  CHECK(box.Calls("CreateComputeCluster").empty());
  box.CheckDrainsToZero();
}

}  // namespace
}  // namespace mgmt::testing
