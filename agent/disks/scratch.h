// Scratch space on the node's own NVMe drives.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::agent::disks {

struct Host {
  // The agent's folder.
  std::string dir;
  // What the spec's path is under.
  std::string root_dir = "/";
  std::string sys_dir = "/sys";
  std::string proc_dir = "/proc";
  // A drive counts only if its block device is in this folder.
  std::string device_dir = "/dev";
};

// Thread-safe. Without drives, nothing here starts a program or writes a file.
class Scratch {
 public:
  explicit Scratch(Host host);
  ~Scratch();

  // Call it at each start of the agent, before the steps, and it waits for the work. On a node that
  // `is_new` it mounts what the drives hold, or sets up blank ones. On any other it only mounts
  // again what it has set up before. It wipes nothing. What goes wrong shows in Check.
  void SetUp(const v1::LocalDiskSpec& spec, bool is_new);

  // The findings of the check `local_disk`. Takes at most five seconds, and usually no time.
  std::vector<v1::Finding> Check();

  // For REBUILD_LOCAL_DISK: `action` is recover, raid0 or raid10. Returns what was done, in a line.
  absl::StatusOr<std::string> Rebuild(const v1::LocalDiskSpec& spec, const std::string& action);

 private:
  class Keeper;
  const std::unique_ptr<Keeper> keeper_;
};

}  // namespace mgmt::agent::disks
