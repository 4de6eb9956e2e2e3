// The node's own NVMe drives, and what they hold.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "agent/disks/scratch.h"

namespace mgmt::agent::disks {

// Names such as nvme0n1, in order, without volumes that the cloud or a fabric attaches. None for an
// agent that works under another root and has the host's /dev.
std::vector<std::string> LocalDriveNames(const std::string& root_dir, const std::string& sys_dir,
                                         const std::string& device_dir);

// A drive, a partition or an array.
struct Device {
  bool is_blank() const { return type.empty(); }
  bool has_files() const { return type == "xfs" || type == "ext4"; }

  std::string name;
  std::string path;
  dev_t number = 0;
  // As blkid has it, or "partitions", or "unknown" if it cannot tell.
  std::string type;
  std::string label;
  // Such as md127 or dm-0.
  std::vector<std::string> holders;
  std::vector<Device> partitions;
};

// Without a look at its content. NOT_FOUND unless the device folder has this block device.
absl::StatusOr<Device> FindDevice(const Host& host, const std::string& name);
std::vector<Device> FindDrives(const Host& host);

// Fills in what it and its partitions hold.
void Probe(Device& device);

// Whether the kernel has given it to a mount in any namespace, to swap, to LVM or to an array.
bool IsClaimed(const Device& device);

// Runs a program that may hang on a dead drive.
absl::Status RunDiskTool(const std::vector<std::string>& argv);

}  // namespace mgmt::agent::disks
