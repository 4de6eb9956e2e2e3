// Calls that the tests of pools, cluster networks and GPU memory clusters share.
#pragma once

#include "tests/sandbox/cloud/caller.h"

namespace mgmt::emulator::test {

inline const std::string kTemplates = "/20160918/instanceConfigurations";
inline const std::string kPools = "/20160918/instancePools";
inline const std::string kNetworks = "/20160918/clusterNetworks";
inline const std::string kRacks = "/20160918/computeGpuMemoryClusters";
inline const std::string kComputeClusters = "/20160918/computeClusters";
inline const std::string kH100 = "BM.GPU.H100.8";
inline const std::string kGb200 = "BM.GPU.GB200.4";

using Ids = std::vector<std::string>;

// The id in a reply that must be a success.
std::string IdOf(const Answer& answer);

// A patch of LaunchBody for a shape of fixed size.
json Metal(const std::string& shape);
// `patch` is one of LaunchBody.
Answer TryTemplate(Rig& rig, const json& patch = json::object());

// A set that was made from a template of its own.
class Set {
 public:
  // `collection` is kPools, kNetworks or kRacks. `patch` is one of the creating call's body.
  Set(Rig& rig, const std::string& collection, int size, const json& patch = json::object());

  json Read() const { return rig_.Get(path).body; }
  bool Reaches(const std::string& state) const;
  // Waits until it takes changes.
  bool Settles() const;
  // The ids of the members that are not ending, oldest first.
  Ids Members() const;
  Answer Resize(int size, const Pairs& headers = {}) const;
  Answer Detach(const std::string& member, json fields = {{"isAutoTerminate", true}}) const;
  Answer Delete() const { return rig_.Send({"DELETE", path}); }
  // Of its newest work request. Empty unless that failed.
  std::string LastError() const;

  Answer created;
  std::string configuration;
  std::string compute_cluster;
  std::string path;
  // The same, except for a cluster network, which is changed through its pool.
  std::string pool_path;

 private:
  Rig& rig_;
};

}  // namespace mgmt::emulator::test
