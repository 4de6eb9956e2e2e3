// Replacing what the cluster file declares.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/api.pb.h"
#include "reconcilers/context.h"

namespace mgmt {

// A checked cluster file. A section that it lacks is left alone.
struct Sections {
  bool has_queues = false;
  bool has_login = false;
  std::vector<v1::Queue> queues;
  std::vector<v1::InstanceType> types;
  // Each has its name, spec, position and blueprint, and one on fabrics has its racks.
  std::optional<std::vector<v1::PermanentCluster>> clusters;
  std::optional<v1::DnsSpec> dns;
  std::optional<std::string> topology;
};

// Returns the changes. FAILED_PRECONDITION when something would be removed without `prune`, and
// ABORTED when an on-demand node that would go still has an instance, or a type that would go or
// change its queue still has a cluster. `if_busy` is for the nodes of clusters that shrink or go.
absl::StatusOr<v1::ApplyResponse> Declare(const Sections& sections, bool prune, Context& context,
                                          v1::IfBusy if_busy = v1::DRAIN);

// Every section. Clusters that are on their way out are no longer declared.
Sections SectionsOf(const Resources& resources);

// What administrators have declared, without statuses.
v1::Declaration DeclarationOf(const Resources& resources);

// Fills a database that has no declaration from the copy.
void Redeclare(const v1::Declaration& copy, Context& context);

}  // namespace mgmt
