// What the Nodes service answers, worked out from a view.
#pragma once

#include "absl/status/statusor.h"
#include "mgmt/v1/nodes.pb.h"
#include "reconcilers/view.h"
#include "storage/store.h"

namespace mgmt {

// `store` is read only for terminated nodes.
absl::StatusOr<v1::NodeTable> AnswerNodeQuery(const v1::NodeQuery& query, const View& view,
                                              const std::string& tenancy, absl::Time now,
                                              storage::Store& store);

v1::ListNamesResponse NamesForCompletion(const v1::ListNamesRequest& request, const View& view);

}  // namespace mgmt
