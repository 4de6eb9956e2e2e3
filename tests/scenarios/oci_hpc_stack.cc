#include "tests/scenarios/oci_hpc_stack.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/substitute.h"
#include "base/files.h"
#include "tests/scenarios/permanent.h"

namespace mgmt::testing {
namespace {

constexpr char kStackController[] = "old-controller";

// Each machine has its own /run.
constexpr char kStackSlurmLines[] = R"(SlurmdSpoolDir=/run/slurmd
SlurmdPidFile=/run/slurmd.pid
ReturnToService=1
Prolog=/run/root/etc/slurm/prolog.d/*
SchedulerParameters=nohold_on_prolog_fail
GresTypes=gpu
SelectTypeParameters=CR_Core_Memory
TreeWidth=64
SlurmctldParameters=enable_configless
MaxNodeCount=10000
HealthCheckProgram=/run/root/etc/slurm/prolog.d/healthchecks.sh
HealthCheckInterval=300
ResumeProgram=/bin/true
SuspendProgram=/bin/true
ResumeRate=0
SuspendRate=0

Nodeset=default Feature=default
Nodeset=small Feature=small
NodeName=GPU-OD-[1-2] Boards=1 SocketsPerBoard=2 CoresPerSocket=56 ThreadsPerCore=2  State=CLOUD Feature=on-demand Gres=gpu:H100:8
PartitionName=compute Nodes=default Default=YES$0
PartitionName=default-healthcheck Nodes=default Default=NO$0 PriorityTier=0
PartitionName=cpu Nodes=small Default=NO$0
PartitionName=small-healthcheck Nodes=small Default=NO$0 PriorityTier=0
PartitionName=ondemand Nodes=GPU-OD-[1-2] Default=NO$0 ResumeTimeout=1200 SuspendTimeout=200 SuspendTime=300
)";

constexpr char kStackGres[] = R"(#GRES.conf
NodeName=GPU-[1-9] Name=gpu Type=H100 File=/run/dev/nvidia[0-7]
)";

constexpr char kStackTopology[] = R"(- topology: "tree"
  cluster_default: true
  tree:
    switches:
      - switch: "old"
        children: "rail::old:none"
      - switch: "rail::old:none"
        nodes: "GPU-[1-9]"
      - switch: "extra"
        nodes: "CPU-[1-9]"
- topology: "block"
  cluster_default: false
  block:
    block_sizes:
      - 1
    blocks:
      - block: "blk::rail:old:none"
        nodes: "GPU-[1-9]"
)";

constexpr char kStackUserData[] = R"sh(#!/bin/sh -e
set -- $(hostname -I)
hostname @CONVENTION@-$((${1##*.} + 1))
mkdir -p /run/root/etc/slurm/prolog.d /run/slurmd
cp @HERE@/healthchecks.sh /run/root/etc/slurm/prolog.d
munged --force --key-file=@HERE@/box/slurm/munge.key --pid-file=/run/munged.pid \
  --seed-file=/run/munged.seed --log-file=/run/munged.log
exec slurmd -D -Z --conf '@SETTINGS@' --conf-server 10.64.0.1
)sh";

constexpr char kSshStandIn[] = R"sh(#!/bin/sh
while [ "$1" != -- ]; do shift; done
if [ "$2" = "$(cat @HERE@/unreachable)" ]; then
  echo "ssh: connect to host $2 port 22: No route to host" >&2
  exit 255
fi
exec mgmt-sandbox exec @HERE@/box --node "$2" -- env MGMT_AGENT_ROOT_DIR=/run/root \
  sh -c "PATH=@HERE@/stand-ins:\$PATH; $3"
)sh";

constexpr char kSystemctlStandIn[] = R"sh(#!/bin/sh
case $* in
  'cat mgmt.timer' | 'cat mgmtd.service' | 'cat slurmctld.service' | 'stop mgmt.service') ;;
  'is-active mgmt.timer') grep -qx on @HERE@/timer ;;
  'enable --now mgmt.timer') echo on >@HERE@/timer ;;
  'disable --now mgmt.timer') echo off >@HERE@/timer ;;
  'disable --now mgmtd.service') mgmt-sandbox kill @HERE@/box mgmtd ;;
  'restart slurmctld.service') mgmt-sandbox restart @HERE@/box slurmctld ;;
  *) exit 1 ;;
esac
)sh";

Keys StackType(Keys type, const char* convention) {
  type["hostname_convention"] = convention;
  type["private_subnet"] = "172.16.32.0/19";
  type["image_id"] = kGpuImage;
  return type;
}

Json TagsOfStack(const std::string& cluster) {
  return {{"controller_name", kStackController}, {"cluster_name", cluster}};
}

}  // namespace

std::vector<QueueText> OciHpcStack::Queues() {
  const Keys network = GpuType("default", 0, {{"permanent", "true"}, {"stand_alone", "false"}});
  return {{"compute", {StackType(network, "GPU")}, {{"default", "true"}}},
          {"cpu", {StackType(CpuType("small", 0, {{"permanent", "true"}}), "CPU")}},
          {"ondemand", {StackType(GpuType("on-demand", 2), "GPU-OD")}}};
}

// A login type names all that the emulator must know, and leaves Slurm alone.
SandboxOptions OciHpcStack::WithoutQueues() {
  return {.cluster = absl::Substitute(
              "login:\n  - {name: front, shape: $0, instance_pool_ocpus: 2, rdma_enabled: false, "
              "stand_alone: true, availability_domain: '$1', image_id: $2, "
              "target_compartment_id: $3, private_subnet_id: $4, private_subnet: 172.16.32.0/19}\n",
              kCpuShape, kDomain1, kGpuImage, kCompartment, kSubnet)};
}

bool OciHpcStack::Start() {
  if (!TakesPermanentNodes(box_)) return false;
  box_.Write("queues.conf", ClusterText(Queues()));
  WriteStandIns();
  StartSlurm();
  MakeResources();
  REQUIRE(Eventually([&] { return NodesIn("compute").size() + NodesIn("cpu").size() == 4; },
                     kPatience));
  // As the stack does for new nodes, so that its topology has them.
  box_.Run({"scontrol", "reconfigure"});
  return true;
}

void OciHpcStack::WriteStandIns() const {
  const auto write = [&](const std::string& name, const char* script) {
    box_.Write(name, absl::StrReplaceAll(script, {{"@HERE@", box_.Path(".")}}));
  };
  Must(MakeDirectories(box_.Path("stand-ins")));
  write("stand-ins/ssh", kSshStandIn);
  write("stand-ins/sudo", "#!/bin/sh\nshift\nexec \"$@\"\n");
  write("stand-ins/systemctl", kSystemctlStandIn);
  write("healthchecks.sh", "#!/bin/sh\n: >@HERE@/health-$SLURM_JOB_ID\n");
  box_.Write("timer", "on\n");
  Cut("");
}

void OciHpcStack::StartSlurm() const {
  const bool has_yaml = SlurmRelease(box_) >= "25.11";
  std::string conf;
  for (const absl::string_view line : absl::StrSplit(box_.Read("box/slurm/slurm.conf"), '\n')) {
    if (!absl::StartsWith(line, "Include")) absl::StrAppend(&conf, line, "\n");
  }
  conf += absl::Substitute(kStackSlurmLines, has_yaml ? " Topology=tree" : "");
  Must(WriteFile(box_.Path("box/slurm/slurm.conf"), conf));
  Must(WriteFile(box_.Path("box/slurm/gres.conf"), kStackGres));
  if (has_yaml) Must(WriteFile(box_.Path("box/slurm/topology.yaml"), kStackTopology));
  box_.Start("slurmctld");
}

Json OciHpcStack::LaunchDetails(const Keys& type, const std::string& cluster) const {
  const bool has_gpus = type.at("shape") == kGpuShape;
  const std::string settings = absl::StrCat(has_gpus ? "Gres=gpu:H100:8 " : "",
                                            "Feature=", type.at("name"), ",CN__", cluster);
  const std::string script =
      absl::StrReplaceAll(kStackUserData, {{"@HERE@", box_.Path(".")},
                                           {"@CONVENTION@", type.at("hostname_convention")},
                                           {"@SETTINGS@", settings}});
  Json details = {{"compartmentId", kCompartment},
                  {"availabilityDomain", kDomain1},
                  {"shape", type.at("shape")},
                  {"sourceDetails", {{"sourceType", "image"}, {"imageId", kGpuImage}}},
                  {"createVnicDetails", {{"subnetId", kSubnet}}},
                  {"freeformTags", TagsOfStack(cluster)},
                  {"metadata", {{"user_data", absl::Base64Escape(script)}}}};
  details["freeformTags"]["hostname_convention"] = type.at("hostname_convention");
  if (!has_gpus) details["shapeConfig"] = {{"ocpus", 2}, {"memoryInGBs", 16}};
  return details;
}

void OciHpcStack::MakeResources() const {
  const Json member = {{"instanceType", "compute"},
                       {"launchDetails", LaunchDetails(Queues()[0].types[0], "old")}};
  const Json configuration = CallCloud(box_, "POST", "/instanceConfigurations",
                                       {{"compartmentId", kCompartment},
                                        {"displayName", "old"},
                                        {"source", "NONE"},
                                        {"instanceDetails", member}});
  const Json pool = {{"instanceConfigurationId", configuration.at("id")}, {"size", 3}};
  CallCloud(box_, "POST", "/clusterNetworks",
            {{"compartmentId", kCompartment},
             {"displayName", "old"},
             {"instancePools", Json::array({pool})},
             {"placementConfiguration",
              {{"availabilityDomain", kDomain1}, {"primarySubnetId", kSubnet}}}});

  Json host = LaunchDetails(Queues()[1].types[0], "extra");
  host["displayName"] = "inst-abcde-extra";
  CallCloud(box_, "POST", "/instances", host);
  host.erase("metadata");
  host["displayName"] = kStackController;
  host["freeformTags"] = TagsOfStack("old");
  host["freeformTags"]["controller"] = "true";
  CallCloud(box_, "POST", "/instances", host);

  const Json action = {{"actionType", "FAAS"}, {"isEnabled", true}, {"functionId", "function"}};
  for (const char* name : {"old_write_node_starting_event", "old_write_node_terminating_event"}) {
    CallCloud(box_, "POST", "/rules",
              {{"compartmentId", kCompartment},
               {"displayName", name},
               {"isEnabled", true},
               {"condition", "{}"},
               {"freeformTags", TagsOfStack("old")},
               {"actions", {{"actions", Json::array({action})}}}},
              "20181201");
  }
}

Output OciHpcStack::Adopt(const Words& flags) const {
  Words words = {"sh", "-c", R"(PATH=$0:$PATH exec mgmt adopt --yes "$@")", box_.Path("stand-ins"),
                 absl::StrCat("--controller-name=", kStackController)};
  words.insert(words.end(), flags.begin(), flags.end());
  return box_.Exec(words);
}

void OciHpcStack::AdoptAll() const {
  const Output output = Adopt({"-f", "queues.conf"});
  INFO(output.out << output.err);
  REQUIRE(output.exit_code == 0);
}

Json OciHpcStack::State() const {
  Json state = {{"timer", box_.Read("timer")}};
  for (const auto& entry : std::filesystem::directory_iterator(box_.Path("box/slurm"))) {
    if (entry.is_directory()) continue;
    state["files"][entry.path().filename().string()] =
        entry.is_symlink() ? "a link" : Must(ReadFile(entry.path()));
  }
  for (const Json& instance : box_.LiveInstances()) {
    state["tags"][instance.at("id").get<std::string>()] = instance.at("freeformTags");
  }
  const Json resources = permanent::CloudResources(box_);
  state["templates"] = Each(resources.at("instanceConfigurations"), "/id");
  state["template_in_use"] = resources.at("instancePools").at(0).at("instanceConfigurationId");
  for (const Json& rule : resources.at("eventRules"))
    state["rules"].push_back(rule.at("isEnabled"));
  state["prologs"] = box_.Shell("grep -r '' /run/instances/*/root/etc/slurm | sort");
  return state;
}

Words OciHpcStack::NodesIn(const std::string& partition) const {
  return absl::StrSplit(box_.Run({"sinfo", "--noheader", "--Node", "--responding", "--format=%N",
                                  "--partition=" + partition}),
                        '\n', absl::SkipEmpty());
}

std::string OciHpcStack::AddressOf(const std::string& node) const {
  return box_.Run({"sinfo", "--noheader", "--format=%o", "--nodes=" + node});
}

Output OciHpcStack::OnNode(const std::string& node, const std::string& script) const {
  return Must(Run(box_.Tool("exec", {"--node", AddressOf(node), "--", "sh", "-c", script})));
}

}  // namespace mgmt::testing
