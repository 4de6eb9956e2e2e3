// One administrator's call, and the edits of the cluster file that it makes.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "daemon/clusters/fresh.h"
#include "daemon/services/applier.h"
#include "daemon/services/parts.h"
#include "mgmt/v1/clusters.pb.h"

namespace mgmt::clusters {

struct Caller {
  const Parts& parts;
  const std::string& actor;

  SharedSnapshot snapshot() const { return parts.loop.engine().snapshot(); }
};

template <typename T, typename Test>
void EraseIf(google::protobuf::RepeatedPtrField<T>& field, const Test& test) {
  field.erase(std::remove_if(field.begin(), field.end(), test), field.end());
}

// What an edit works on. `view` agrees with `file`.
struct Draft {
  v1::ClusterFile& file;
  const View& view;
  // The edit sets it.
  std::string cluster;
  std::vector<std::string> notes;

  // The spec of `cluster`, or null if the file has none.
  v1::ClusterSpec* Spec() const;
  void RemoveCluster() const;
};

// Applies the edit as `mgmt apply` would. A dry run also notes a service limit that is in the way.
absl::StatusOr<v1::ClusterChange> EditCluster(const Caller& caller, const EditOptions& options,
                                              const std::function<absl::Status(Draft&)>& edit);

}  // namespace mgmt::clusters
