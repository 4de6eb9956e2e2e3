// All that differs between instance pools, cluster networks and GPU memory clusters.
#pragma once

#include "providers/oci/call.h"
#include "providers/oci/json.h"
#include "reconcilers/effects.h"

namespace mgmt::oci {

struct SetForm {
  // For messages.
  const char* noun;
  const char* path;
  // Oracle's names of its operations.
  const char* list;
  const char* create;
  const char* get;
  const char* remove;
  // Null for a form that leaves its size, template and members to an instance pool inside it.
  const char* update;
  const char* list_members;
  // Whether a member can leave and lower the size in one step.
  bool detaches;
  // The creating request, without its compartment, name and tags.
  Json (*details)(const EnsureScaleSet& effect, const std::string& template_id);

  bool has_inner_pool() const { return update == nullptr; }
};

// Null for a form that has no scale sets.
const SetForm* FormOf(v1::Form form);

// The id of a cluster network's pool. Empty for another set, and for a network that has none yet.
std::string InnerPoolOf(const Json& set);

v1::ScaleSetState::Phase PhaseOf(const Json& set);

inline bool IsOver(v1::ScaleSetState::Phase phase) {
  return phase == v1::ScaleSetState::ENDING || phase == v1::ScaleSetState::ENDED;
}

// One set, or the pool inside one.
struct SetAddress {
  const SetForm* form = nullptr;
  Scope scope;
  std::string id;

  Call To(const char* operation, const char* method = "GET", const char* below = "") const;
};

Call ListSetsCall(const SetForm& form, const Scope& scope);

}  // namespace mgmt::oci
