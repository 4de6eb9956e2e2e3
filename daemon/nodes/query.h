// What the Nodes service answers, worked out from a view.
#pragma once

#include <deque>

#include "absl/status/statusor.h"
#include "mgmt/v1/nodes.pb.h"
#include "reconcilers/view.h"
#include "storage/store.h"

namespace mgmt {

// `store` is read only for terminated nodes. Without `with_logs` the fields of logs are null.
absl::StatusOr<v1::NodeTable> AnswerNodeQuery(const v1::NodeQuery& query, const View& view,
                                              const std::string& tenancy, absl::Time now,
                                              storage::Store& store, bool with_logs = false);

// The events that carry an ended machine, from `since` on.
absl::StatusOr<std::deque<v1::Event>> ReadEndings(absl::Time since, storage::Store& store);

v1::ListNamesResponse NamesForCompletion(const v1::ListNamesRequest& request, const View& view);

}  // namespace mgmt
