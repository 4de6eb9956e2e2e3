// What the Steps service tells without asking any agent.
#pragma once

#include "daemon/site/host_states.h"
#include "mgmt/v1/steps.pb.h"
#include "reconcilers/view.h"

namespace mgmt::setup {

// "controller" for the empty name.
std::string ShownName(const std::string& node);

v1::SetupStatus StatusOf(const HostStates& hosts, const View& view);

v1::AnsibleInventory InventoryOf(const View& view, const std::string& controller_address);

}  // namespace mgmt::setup
