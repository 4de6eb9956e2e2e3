// mgmt clusters create, add, resize and delete
#include "client/clusters/changing.h"

namespace mgmt::client {
namespace {

// What the five commands can be told.
struct ClusterArguments {
  std::string cluster;
  std::string instance_type;
  std::optional<int> count;
  std::optional<int> grow_to;
  std::string names;
  std::string rack;
  std::string group;
  std::vector<std::string> fabrics;
  bool all_fabrics = false;
  std::string rail;
  std::string network_block;
  std::string island;
  int least_free_hosts = 0;
  int target_size = 0;
  bool recycle = false;
  ChangeFlags flags;
};
using SharedArguments = std::shared_ptr<ClusterArguments>;

Option CountOption(ClusterArguments& given, const char* help, bool required, int least) {
  return {.names = "--count",
          .help = help,
          .target = &given.count,
          .value_name = "N",
          .required = required,
          .least = least,
          .aliases = "--size"};
}

Option GrowToOption(ClusterArguments& given) {
  return {"--grow-to", "Take up free hosts as they appear, up to this size; 0 turns that off",
          &given.grow_to, "N"};
}

Option RackOption(ClusterArguments& given, const char* help) {
  return {.names = "--memorycluster",
          .help = help,
          .target = &given.rack,
          .value_name = "NAME",
          .check = CheckNotEmpty,
          .aliases = "--memory-cluster"};
}

Options FabricOptions(ClusterArguments& given) {
  return {
      {"--fabric", "GPU memory fabrics, each of which gets a rack", &given.fabrics, "OCID,..."},
      {"--all", "Take every unused fabric that has free hosts", &given.all_fabrics},
      {"--compute-local-block-id", "Take those of this local block", &given.rail, "OCID"},
      {"--compute-network-block-id", "Take those of this network block", &given.network_block,
       "OCID"},
      {"--compute-hpc-island-id", "Take those of this island", &given.island, "OCID"},
      {"--minimum-gmc-size", "Take only fabrics with this many free hosts", &given.least_free_hosts,
       "N"},
      RackOption(given, "The new rack's name. Default: <cluster>_<the end of the fabric's OCID>"),
      {"--targetsize",
       "Take up each rack's free hosts as they appear, up to this size. Default: "
       "0, which is off",
       &given.target_size, "N"}};
}

v1::FabricChoice ChoiceOf(const ClusterArguments& given) {
  v1::FabricChoice choice;
  choice.mutable_fabrics()->Add(given.fabrics.begin(), given.fabrics.end());
  choice.set_all(given.all_fabrics);
  choice.set_rail(given.rail);
  choice.set_network_block(given.network_block);
  choice.set_island(given.island);
  choice.set_least_free_hosts(given.least_free_hosts);
  choice.set_rack_name(given.rack);
  choice.set_grow_to(given.target_size);
  return choice;
}

absl::Status RunCreate(const Invocation& invocation, const ClusterArguments& given) {
  v1::CreateClusterRequest request;
  request.set_cluster(given.cluster);
  request.set_instance_type(given.instance_type);
  if (given.count) request.set_count(*given.count);
  RETURN_IF_ERROR(ExpandNames(given.names, *request.mutable_names()));
  request.set_grow_to(given.grow_to.value_or(0));
  const v1::FabricChoice choice = ChoiceOf(given);
  if (choice.ByteSizeLong() > 0) *request.mutable_choice() = choice;
  return MakeChange(invocation, &v1::Clusters::Stub::CreateCluster, request, given.flags);
}

absl::Status RunAddNodes(const Invocation& invocation, const ClusterArguments& given) {
  v1::AddNodesRequest request;
  request.set_cluster(given.cluster);
  request.set_rack(given.rack);
  request.set_count(given.count.value_or(0));
  RETURN_IF_ERROR(ExpandNames(given.names, *request.mutable_names()));
  return MakeChange(invocation, &v1::Clusters::Stub::AddNodes, request, given.flags);
}

absl::Status RunAddRacks(const Invocation& invocation, const ClusterArguments& given) {
  v1::AddRacksRequest request;
  request.set_cluster(given.cluster);
  request.set_count(given.count.value_or(0));
  *request.mutable_choice() = ChoiceOf(given);
  request.set_instance_type(given.instance_type);
  request.set_group(given.group);
  return MakeChange(invocation, &v1::Clusters::Stub::AddRacks, request, given.flags);
}

absl::Status RunResize(const Invocation& invocation, const ClusterArguments& given) {
  v1::ResizeClusterRequest request;
  request.set_cluster(given.cluster);
  request.set_rack(given.rack);
  request.set_size(given.count.value_or(0));
  if (given.grow_to) request.set_grow_to(*given.grow_to);
  request.set_if_busy(given.flags.caution.force ? v1::FORCE : v1::DRAIN);
  return MakeEndingChange(invocation, &v1::Clusters::Stub::ResizeCluster, request, given.flags);
}

absl::Status RunDelete(const Invocation& invocation, const ClusterArguments& given) {
  if (given.recycle) {
    return absl::UnimplementedError(
        "mgmt does not set a fabric's recycle level, so nothing was deleted. Set the level in "
        "OCI, then delete without this flag");
  }
  v1::DeleteClusterRequest request;
  request.set_cluster(given.cluster);
  request.set_rack(given.rack);
  request.set_if_busy(given.flags.caution.if_busy());
  return MakeEndingChange(invocation, &v1::Clusters::Stub::DeleteCluster, request, given.flags);
}

auto Running(absl::Status (*run)(const Invocation&, const ClusterArguments&),
             const SharedArguments& given) {
  return [run, given](const Invocation& call) { return run(call, *given); };
}

Subcommands CommandsThatGrow(const SharedArguments& given) {
  const Options growing = GrowingOptions(given->flags);
  return {
      {.name = "clusters create",
       .help = "Make a cluster of permanent nodes",
       .options = JoinOptions(
           {{ClusterNameOption(&given->cluster, true), TypeNameOption(&given->instance_type, true),
             CountOption(*given, "How many nodes", false, 0), NodeNamesOption(&given->names, false),
             GrowToOption(*given)},
            FabricOptions(*given),
            growing}),
       .prints_data = true,
       .run = Running(RunCreate, given),
       .details = "The type's keys decide the cluster's form. Repeating the command changes "
                  "nothing,\nand goes on waiting.\n\nFor GB200 and GB300, a --count alone is "
                  "spread over the unused fabrics with the most\nfree hosts. With any flag for "
                  "fabrics or racks it is each rack's size. A count of\n0, or none, takes the "
                  "free hosts."},
      {.name = "clusters add", .help = "Grow a cluster"},
      {.name = "clusters add node",
       .help = "Add nodes to a cluster that has reached its size",
       .options = JoinOptions({{ClusterNameOption(&given->cluster, false),
                                CountOption(*given, "How many more nodes", true, 1),
                                NodeNamesOption(&given->names, false),
                                RackOption(*given, "The rack that gets them, by name or OCID")},
                               growing}),
       .prints_data = true,
       .run = Running(RunAddNodes, given),
       .details = "It is refused while the cluster is short of nodes, so that repeating it after "
                  "an\ninterrupt does not add twice. `mgmt clusters resize` always works."},
      {.name = "clusters add memory-fabric",
       .help = "Add racks to a GB200 or GB300 cluster",
       .options = JoinOptions(
           {{ClusterNameOption(&given->cluster, true),
             CountOption(*given, "Each rack's size. Default, or 0: its free hosts", false, 0)},
            FabricOptions(*given),
            {TypeNameOption(&given->instance_type, false),
             {"--computeclusterocid", "Checked against the cluster's compute cluster",
              &given->group, "OCID"}},
            growing}),
       .prints_data = true,
       .run = Running(RunAddRacks, given)},
  };
}

}  // namespace

Subcommands ClusterChangeCommands() {
  const auto given = std::make_shared<ClusterArguments>();
  Subcommands commands = CommandsThatGrow(given);
  commands.push_back(
      {.name = "clusters resize",
       .help = "Set a cluster's size",
       .options = JoinOptions(
           {{ClusterNameOption(&given->cluster, false),
             CountOption(*given, "The new size", true, 0),
             RackOption(*given, "Only this rack, by name or OCID"), GrowToOption(*given)},
            EndingOptions(given->flags)}),
       .prints_data = true,
       .run = Running(RunResize, given),
       .details = "Nodes that are to end take no further job, and end once idle. To choose them\n"
                  "yourself, use `mgmt nodes terminate`."});
  commands.push_back(
      {.name = "clusters delete",
       .help = "End a cluster's nodes, and delete all that was made for it",
       .options = JoinOptions({{ClusterNameOption(&given->cluster, false),
                                RackOption(*given, "Only this rack, by name or OCID")},
                               EndingOptions(given->flags),
                               {{"--force-skip-recycle,--force-full-recycle",
                                 "Not supported: set the recycle level in OCI", &given->recycle}}}),
       .prints_data = true,
       .run = Running(RunDelete, given)});
  return commands;
}

}  // namespace mgmt::client
