// The steps that every command that changes a cluster takes.
#pragma once

#include "client/clusters/groups.h"
#include "client/clusters/waiting.h"
#include "client/connection.h"
#include "client/declared/changes.h"
#include "client/output.h"
#include "client/shared_options.h"
#include "mgmt/v1/clusters.grpc.pb.h"

namespace mgmt::client {

struct ChangeFlags {
  Caution caution;
  WaitOptions wait;
};

// --dry-run, --no-wait and --timeout; the second also has CautionOptions.
Options GrowingOptions(ChangeFlags& flags);
Options EndingOptions(ChangeFlags& flags);

// --names, and the names that its value stands for, in its order.
Option NodeNamesOption(std::string* names, bool required);
absl::Status ExpandNames(const std::string& hostlist,
                         google::protobuf::RepeatedPtrField<std::string>& names);

// Such as "3 nodes: gpu-[1-3] (with jobs: gpu-2)".
std::string ChosenText(const v1::ChosenNodes& chosen);
// `verb` is as in "terminate", and `done` as in "Terminating".
void PrintChosen(const Invocation& invocation, const v1::ChosenNodes& chosen, bool dry_run,
                 const char* verb, const char* done);

// Asks if the change ends a node or removes something.
absl::Status ConfirmChange(const v1::ClusterChange& preview);

// Prints the change, and waits for it unless it was a dry run.
absl::Status FollowChange(const Invocation& invocation, const v1::ClusterChange& change,
                          const ChangeFlags& flags);

template <typename Request>
using ChangeMethod = grpc::Status (v1::Clusters::Stub::*)(grpc::ClientContext*, const Request&,
                                                          v1::ClusterChange*);

template <typename Request>
absl::Status MakeChange(const Invocation& invocation, ChangeMethod<Request> method, Request request,
                        const ChangeFlags& flags) {
  request.set_dry_run(flags.caution.dry_run);
  ASSIGN_OR_RETURN(const v1::ClusterChange change,
                   Call(invocation.socket, method, request, kSlowCallTimeout));
  return FollowChange(invocation, change, flags);
}

// The same for a change that may destroy, which asks first on a terminal.
template <typename Request>
absl::Status MakeEndingChange(const Invocation& invocation, ChangeMethod<Request> method,
                              Request request, const ChangeFlags& flags) {
  if (!flags.caution.dry_run && WillAsk(flags.caution.yes)) {
    request.set_dry_run(true);
    ASSIGN_OR_RETURN(const v1::ClusterChange preview,
                     Call(invocation.socket, method, request, kSlowCallTimeout));
    RETURN_IF_ERROR(ConfirmChange(preview));
    // "The only one" may be another by the time of the answer.
    if constexpr (requires { request.cluster(); }) request.set_cluster(preview.cluster());
    if constexpr (requires { request.confirmed(); }) {
      *request.mutable_confirmed() = ConfirmationOf(preview.applied());
    }
  }
  return MakeChange(invocation, method, std::move(request), flags);
}

}  // namespace mgmt::client
