// The Steps service.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/nodes/selector.h"
#include "daemon/remote/fan_out.h"
#include "daemon/setup/reports.h"
#include "daemon/setup/reruns.h"
#include "mgmt/v1/steps.grpc.pb.h"
#include "reconcilers/cluster/roster.h"

namespace mgmt {
namespace setup {
namespace {

using ResultStream = grpc::ServerWriter<v1::RunOnNodesResponse>;

DeliverResults DeliveryTo(const grpc::ServerContext& call, ResultStream& stream) {
  return [&call, &stream](const v1::RunOnNodesResponse& response) {
    const bool empty = response.nodes().empty() && response.results().empty();
    return !call.IsCancelled() && (empty || stream.Write(response));
  };
}

// Answers for the named nodes that failed the step and are gone, and takes them off the selector.
v1::RunOnNodesResponse TakeOutputsOfGone(const Parts& parts, const std::string& step,
                                         v1::NodeSelector& selector) {
  v1::RunOnNodesResponse response;
  absl::StatusOr<std::vector<std::string>> names = ExpandHostlist(selector.nodes());
  if (!names.ok()) return response;
  std::set<std::string> connected;
  for (const auto& [machine, host] : parts.hosts.All()) connected.insert(host.node);
  for (const StepFailure& failure : parts.hosts.Failures()) {
    if (failure.step.name() != step || connected.contains(failure.node)) continue;
    if (std::erase(*names, failure.node) == 0) continue;
    response.add_nodes(failure.node);
    v1::RunOnNodesResponse::Result& entry = *response.add_results();
    entry.set_node(failure.node);
    entry.mutable_result()->set_outcome(v1::NodeTaskResult::EXITED);
    entry.mutable_result()->set_out(failure.step.output());
  }
  if (!response.nodes().empty()) selector.set_nodes(absl::StrJoin(*names, ","));
  return response;
}

absl::Status ReadOutputs(const Parts& parts, v1::ReadStepOutputRequest request,
                         const DeliverResults& deliver) {
  if (request.step().empty() || request.step() != OneLine(request.step(), 200)) {
    return absl::InvalidArgumentError("that is no step's name");
  }
  v1::RunOnNodesResponse first;
  std::vector<FanOutTarget> targets;
  if (!request.has_selector()) {
    targets.push_back({"", ShownName("")});
  } else {
    v1::NodeSelector& selector = *request.mutable_selector();
    first = TakeOutputsOfGone(parts, request.step(), selector);
    const std::shared_ptr<const Snapshot> now = parts.loop.engine().snapshot();
    if (first.nodes().empty() || !selector.nodes().empty()) {
      ASSIGN_OR_RETURN(const auto machines, SelectNodes(selector, now->view, parts.tenancy()));
      for (const v1::Machine* machine : machines) {
        targets.push_back({machine->meta().name(), LabelOf(*machine)});
      }
    }
  }
  for (const FanOutTarget& target : targets) first.add_nodes(target.node);
  v1::NodeTask task;
  task.set_kind(v1::NodeTask::READ_STEP_OUTPUT);
  task.add_argv(request.step());
  task.set_timeout_ms(absl::ToInt64Milliseconds(absl::Seconds(15)));
  task.set_output_limit(OutputLimitFor(first.nodes_size()));
  if (deliver(first)) FanOut(parts.agents, targets, task, /*width=*/0, deliver);
  return absl::OkStatus();
}

class StepsService : public v1::Steps::Service {
 public:
  explicit StepsService(const Parts& parts) : parts_(parts), reruns_(parts) {}

  grpc::Status GetSetupStatus(grpc::ServerContext* call, const v1::GetSetupStatusRequest*,
                              v1::SetupStatus* response) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      *response = StatusOf(parts_.hosts, parts_.loop.engine().snapshot()->view);
      return absl::OkStatus();
    });
  }

  grpc::Status GetInventory(grpc::ServerContext* call, const v1::GetInventoryRequest*,
                            v1::AnsibleInventory* response) override {
    return parts_.Serve(call, Permission::kRead, [&](const std::string&) {
      *response =
          InventoryOf(parts_.loop.engine().snapshot()->view, parts_.settings.agents().address());
      return absl::OkStatus();
    });
  }

  grpc::Status ReadStepOutput(grpc::ServerContext* call, const v1::ReadStepOutputRequest* request,
                              ResultStream* stream) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string&) {
      return ReadOutputs(parts_, *request, DeliveryTo(*call, *stream));
    });
  }

  grpc::Status RerunSteps(grpc::ServerContext* call, const v1::RerunStepsRequest* request,
                          ResultStream* stream) override {
    return parts_.Serve(call, Permission::kAdminister, [&](const std::string& actor) {
      return reruns_.Run(*request, actor, DeliveryTo(*call, *stream));
    });
  }

 private:
  const Parts& parts_;
  Reruns reruns_;
};

}  // namespace
}  // namespace setup

std::unique_ptr<grpc::Service> MakeStepsService(const Parts& parts) {
  return std::make_unique<setup::StepsService>(parts);
}

}  // namespace mgmt
