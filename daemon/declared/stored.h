// What is declared now, as the checks of the cluster file take it.
#pragma once

#include "daemon/config/stored.h"
#include "reconcilers/resources.h"

namespace mgmt {

// It points into `resources`.
inline config::Stored StoredIn(const Resources& resources) {
  const v1::Controller::Spec& controller = resources.controller().spec();
  return {resources.Queues(), resources.Types(), resources.Clusters(), controller.dns(),
          controller.topology()};
}

}  // namespace mgmt
