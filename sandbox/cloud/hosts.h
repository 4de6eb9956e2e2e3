// The hosts under bare metal instances, and their places in the RDMA network.
#pragma once

#include <string>

#include "sandbox/cloud/cloud.h"

namespace mgmt::emulator {

// The same at every run. All but `serial` and `rack` are OCIDs.
struct Host {
  std::string id;
  std::string serial;
  std::string island;
  std::string network_block;
  std::string local_block;
  std::string rack;
};

// For bare metal only.
Host HostOf(const Cloud& cloud, const Instance& instance);
Host HostOf(const Cloud& cloud, const Fabric& fabric, size_t tray);

// All of its boot but the address, the disk and the user data.
Boot HardwareOf(const Cloud& cloud, const Instance& instance);

// Both do nothing for a virtual machine. An instance's fabric, if any, must have a free host. A
// host that was reported as unhealthy goes into repair, and is not given out again.
void TakeHost(Cloud& cloud, Instance& instance);
void ReleaseHost(Cloud& cloud, const Instance& instance);

// Frees up to `count` of the fabric's empty hosts, and puts the others in repair.
void SetFreeHosts(Cloud& cloud, Fabric& fabric, size_t count);

}  // namespace mgmt::emulator
