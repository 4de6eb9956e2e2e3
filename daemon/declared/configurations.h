// The edits of `mgmt configurations`. The file that they leave is yet to be checked.
#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mgmt/v1/cluster_file.pb.h"

namespace mgmt {

class ConfigurationEditor {
 public:
  // Both outlive it. `notes` gets what the administrator should know.
  ConfigurationEditor(v1::ClusterFile& file, std::vector<std::string>& notes)
      : file_(file), notes_(notes) {}

  // Skips types whose names exist. Queues that exist keep their settings.
  void Import(const v1::ClusterFile& more);
  absl::Status Copy(const std::string& original, const std::string& name);
  // Each of `fields` is key=value, with the file's keys or oci-hpc's stored names.
  absl::Status Update(const std::string& name, const std::vector<std::string>& fields);
  absl::Status Delete(const std::string& name);

 private:
  struct Found {
    // Null for a login type.
    v1::QueueSpec* queue;
    v1::InstanceTypeSpec* type;
  };

  // NOT_FOUND names the nearest spelling.
  absl::StatusOr<Found> Find(const std::string& name);
  v1::QueueSpec* FindQueue(const std::string& name);
  absl::Status SetField(const std::string& name, const std::string& key, const std::string& value);
  absl::Status SetDefault(v1::QueueSpec& queue, const std::string& value);
  void Move(const Found& found, const std::string& queue_name);
  void Remove(const Found& found);

  v1::ClusterFile& file_;
  std::vector<std::string>& notes_;
};

}  // namespace mgmt
