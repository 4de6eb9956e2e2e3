// One timeline of a node's name or of a host, from events and from what is remembered of hosts.
#pragma once

#include "absl/status/statusor.h"
#include "mgmt/v1/healing.pb.h"
#include "reconcilers/view.h"
#include "storage/store.h"

namespace mgmt::healing {

// A name stands for every instance that had it, and for the last one's host under any name.
// NOT_FOUND names the nearest spelling.
absl::StatusOr<v1::History> ReadHistory(const v1::HistoryQuery& query, const View& view,
                                        storage::Store& store);

}  // namespace mgmt::healing
