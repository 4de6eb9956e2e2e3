#include "tests/nodes/site.h"

#include "daemon/health/figures.h"
#include "daemon/health/history.h"
#include "daemon/health/overview.h"
#include "daemon/health/recommendations.h"

namespace mgmt::nodes_test {
namespace {

template <typename Response>
grpc::Status Reply(const absl::StatusOr<Response>& answer, Response* out) {
  if (answer.ok()) *out = *answer;
  return ToGrpc(answer.status());
}

}  // namespace

Site::Site() {
  view.started_at = now - absl::Hours(1);
  view.readings.Set(kSlurmNodes.key().name, {.started_at = now});
  Put(Parsed<v1::Controller>("meta {name: 'controller'} spec {controller_id: 'ours'}"));
  Put(Parsed<v1::InstanceType>(
      "meta {name: 'h100'} queue: 'gpu' "
      "spec {shape: 'BM.GPU.H100.8' image_id: 'ocid1.image.a' target_compartment_id: 'ocid1.c'}"));
  Put(Parsed<v1::PermanentCluster>(
      "meta {name: 'train'} spec {name: 'train' instance_type: 'h100' size: 4} "
      "blueprint {offer {shape: 'BM.GPU.H100.8' zone: 'AD-1'} hardware {gpus: 8}}"));
  Add("GPU-10", "status {facts {serial: 'S10' network_block: 'b1' rail: 'r1' rack_index: 0}}");
  Add("GPU-2", "status {facts {serial: 'S2' network_block: 'b1' rail: 'r1'}}");
  Add("GPU-1", "status {facts {serial: 'S1' network_block: 'b1' rail: 'r2'}}");
  const std::string small = "offer {shape: 'VM.Standard.E5.Flex'} instance_type: 'small'";
  v1::Machine login = Add("login-1", "spec {cluster: 'login' login: true " + small + "}");
  login.mutable_spec()->clear_queue();
  Put(login);
  view.slurm_nodes.Erase("login-1");
  v1::Machine on_demand = Add("cpu-1", "spec {queue: 'burst' " + small + "}");
  on_demand.mutable_spec()->clear_cluster();
  Put(on_demand);
  view.slurm_nodes.Set("cpu-1", {.name = "cpu-1", .base = SlurmNode::Base::kIdle});
  server_ = grpc::ServerBuilder()
                .AddListeningPort("unix:" + dir / "socket", grpc::InsecureServerCredentials())
                .RegisterService(static_cast<v1::Nodes::Service*>(this))
                .RegisterService(static_cast<v1::Cluster::Service*>(this))
                .RegisterService(static_cast<v1::Healing::Service*>(this))
                .BuildAndStart();
  REQUIRE(server_ != nullptr);
}

v1::Machine Site::Add(const std::string& node, const std::string& more) {
  const std::string number = absl::StrCat(++added_);
  const std::string id = "ocid1.instance.oc1.phx." + std::string(60, 'a') + number;
  auto machine = Parsed<v1::Machine>(absl::StrCat(
      "meta {name: 'm", number, "' created_at {seconds: ", 86'400 + added_, "}} spec {node: '",
      node,
      "' cluster: 'train' queue: 'gpu' instance_type: 'h100' offer {shape: 'BM.GPU.H100.8'}} "
      "status {phase: READY agent_key: 'key' address: '10.0.0.",
      number, "' instance_id: '", id, "'}"));
  machine.MergeFrom(Parsed<v1::Machine>(more));
  Put(machine);
  view.instances.Set(id, {.instance = {.id = id,
                                       .state = Instance::State::kRunning,
                                       .controller_id = "ours",
                                       .display_name = "inst-" + number}});
  view.agents.Set(machine.meta().name(), {.connected = true});
  view.slurm_nodes.Set(
      node,
      {.name = node, .base = SlurmNode::Base::kIdle, .dynamic = true, .partitions = "gpu,all"});
  return machine;
}

void Site::Change(const std::string& node, const std::string& more) {
  v1::Machine machine = *view.CurrentMachine(node);
  machine.MergeFrom(Parsed<v1::Machine>(more));
  Put(machine);
}

void Site::ChangeInSlurm(const std::string& node, const std::function<void(SlurmNode&)>& change) {
  SlurmNode changed = view.slurm_nodes.Get(node);
  change(changed);
  view.slurm_nodes.Set(node, changed);
}

Output Site::Shell(const std::string& script, const std::string& input) const {
  return Must(Run({.argv = {"sh", "-c", R"(PATH="$0:$PATH"; cd "$HOME"; )" + script, MGMT_BIN_DIR},
                   .env = {{"MGMT_SOCKET", dir / "socket"},
                           {"HOME", dir.path()},
                           {"SHELL", "/bin/sh"},
                           {"TERM", "xterm"},
                           {"COLUMNS", ""},
                           {"NO_COLOR", ""}},
                   .input = input}));
}

std::string Site::Out(const std::string& arguments) const {
  const Output output = Shell("mgmt " + arguments);
  CAPTURE(arguments, output.err);
  REQUIRE(output.exit_code == 0);
  return output.out;
}

std::string Site::Names(const std::string& arguments) const {
  std::string names;
  for (const json& node : Json("nodes " + arguments)) {
    absl::StrAppend(&names, names.empty() ? "" : " ", node.at("hostname").get<std::string>());
  }
  return names;
}

grpc::Status Site::QueryNodes(grpc::ServerContext*, const v1::NodeQuery* query,
                              v1::NodeTable* table) {
  return Reply(AnswerNodeQuery(*query, view, /*tenancy=*/"", now, *store), table);
}

grpc::Status Site::ListNames(grpc::ServerContext*, const v1::ListNamesRequest* request,
                             v1::ListNamesResponse* response) {
  *response = NamesForCompletion(*request, view);
  return {};
}

grpc::Status Site::GetStatus(grpc::ServerContext*, const v1::GetStatusRequest*,
                             v1::GetStatusResponse* response) {
  *response = ReportStatus({.view = view}, now, absl::OkStatus());
  return {};
}

grpc::Status Site::GetHealth(grpc::ServerContext*, const v1::HealthQuery* query,
                             v1::HealthView* out) {
  return Reply(healing::ViewHealth(*query, {view, now}), out);
}

grpc::Status Site::GetHistory(grpc::ServerContext*, const v1::HistoryQuery* query,
                              v1::History* out) {
  return Reply(healing::ReadHistory(*query, view, *store), out);
}

grpc::Status Site::GetFigures(grpc::ServerContext*, const v1::FiguresQuery* query,
                              v1::FiguresView* out) {
  return Reply(healing::ViewFigures(*query, {view, now}), out);
}

grpc::Status Site::GetExpectations(grpc::ServerContext*, const v1::ExpectationsQuery* query,
                                   v1::Expectations* out) {
  return Reply(healing::ViewExpectations(*query, view), out);
}

grpc::Status Site::Recommend(grpc::ServerContext*, const v1::RecommendRequest* request,
                             v1::Recommendations* out) {
  return Reply(healing::FindRecommendations(*request, {view, now}), out);
}

}  // namespace mgmt::nodes_test
