// GPU memory fabrics. Their hosts are the tenancy's only dedicated capacity.
#pragma once

#include <string>

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// Adding something again changes nothing. A domain comes with the fabrics that Options ask for.
void AddDomain(Cloud& cloud, const std::string& name);
Fabric& AddFabric(Cloud& cloud, const std::string& id, const std::string& domain);
// Afterwards the domain has at least `count` made-up fabrics, whose ids are the same at every run.
void MakeUpFabrics(Cloud& cloud, const std::string& domain, size_t count);

Json FabricJson(const Cloud& cloud, const Fabric& fabric);

}  // namespace mgmt::emulator
