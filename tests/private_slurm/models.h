// Small models for the Slurm provider's tests.
#pragma once

#include <string>

#include "reconcilers/effects.h"

namespace mgmt::slurm {

inline SlurmModel::NodeRange CpuRange(const std::string& prefix, int count) {
  SlurmModel::NodeRange range{
      .instance_type = prefix + "-type", .prefix = prefix, .count = count, .real_memory_mb = 1000};
  range.hardware.set_sockets(1);
  range.hardware.set_cores_per_socket(1);
  range.hardware.set_threads_per_core(2);
  return range;
}

inline SlurmModel::NodeRange GpuRange(const std::string& prefix, int count) {
  SlurmModel::NodeRange range = CpuRange(prefix, count);
  range.hardware.set_gpus(8);
  range.hardware.set_gpu_model("H100");
  return range;
}

// The default queue "cloud", with the nodes n-1 to n-`count`.
inline SlurmModel CloudModel(int count) {
  return {.partitions = {{.name = "cloud",
                          .is_default = true,
                          .idle_seconds = 300,
                          .boot_timeout_seconds = 1200,
                          .on_demand = {CpuRange("n", count)}}}};
}

// The same, and the nodeset "fixed" in that queue.
inline SlurmModel MixedModel(int count) {
  SlurmModel model = CloudModel(count);
  model.partitions[0].permanent_types = {"fixed"};
  return model;
}

// A node of a GB200 rack.
inline SlurmModel::PlacedNode InRack(const std::string& name, const std::string& cluster,
                                     const std::string& rack) {
  SlurmModel::PlacedNode node{.name = name, .cluster = cluster, .shape = "BM.GPU.GB200.4"};
  node.facts.set_network_block("ocid1.computenetworkblock.oc1..aaaaaaaanetblock");
  node.facts.set_rack(rack);
  return node;
}

}  // namespace mgmt::slurm
