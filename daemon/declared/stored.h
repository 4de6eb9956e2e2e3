// What is declared now, as the checks of the cluster file take it.
#pragma once

#include "daemon/config/stored.h"
#include "reconcilers/view.h"

namespace mgmt {

// It points into `view`.
config::Stored StoredIn(const View& view);

}  // namespace mgmt
