// Instance types as oci-hpc's `configurations list` and `get` show them.
#pragma once

#include <string>
#include <vector>

#include "client/output.h"
#include "mgmt/v1/cluster_file.pb.h"

namespace mgmt::client {

// It points into a file.
struct Configuration {
  // Null for a login type.
  const v1::QueueSpec* queue;
  const v1::InstanceTypeSpec* type;

  const char* role() const { return queue ? "compute" : "login"; }
  const std::string& partition() const { return queue ? queue->name() : type->partition(); }
};

std::vector<Configuration> ConfigurationsIn(const v1::ClusterFile& file);

// {"queues": [...]} with oci-hpc's keys in its order, and then ours that are set. Login types are
// under "login", so that the result can be imported again.
Json ConfigurationsJson(const std::vector<Configuration>& configurations);

// The first row is the heading.
std::vector<Row> ConfigurationRows(const std::vector<Configuration>& configurations);

// Every field, under the name that `configurations update` takes.
Json ConfigurationFields(const Configuration& configuration);
std::vector<Row> ConfigurationFieldRows(const Json& fields);

}  // namespace mgmt::client
