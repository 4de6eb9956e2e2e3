// The names of the built-in checks, and what both sides ask of a finding.
#pragma once

#include <string>

#include "mgmt/v1/health.pb.h"

namespace mgmt {

inline constexpr const char* kPassiveChecks[] = {
    "oca_state",    "oca_version", "rttcc",          "ecc",        "row_remap", "gpu_count",
    "gpu_pcie",     "gpu_bus",     "gpu_bandwidth",  "rdma_link",  "rdma_flap", "xid",
    "wpa_auth",     "bad_pages",   "fabric_manager", "nvlink",     "dcgm",      "rocminfo",
    "cpu_governor", "nvme",        "rdma_addresses", "local_disk", "nhc",       "root_disk"};
// Those of them that run only when `enable` names them.
inline constexpr const char* kOptionalChecks[] = {"gpu_bandwidth", "nhc"};
inline constexpr const char* kSingleChecks[] = {"allreduce", "burn", "corruption", "nvme_io"};
inline constexpr const char* kPairChecks[] = {"pair_allreduce", "rdma_bandwidth", "rdma_latency"};
// The daemon's own: neither the agent nor slurmd answers.
inline constexpr char kUnreachableCheck[] = "unreachable";

// What `health.tools` may place.
inline constexpr const char* kHealthTools[] = {
    "nvidia-smi", "amd-smi", "rocminfo", "dcgmi",           "mlxlink",       "mlxreg",
    "wpa_cli",    "nvme",    "nhc",      "all_reduce_perf", "bandwidthTest", "gpu-fryer",
    "rvs",        "fio",     "mpirun",   "ib_write_bw",     "ib_write_lat"};

inline bool IsFault(const v1::Finding& finding) { return finding.severity() >= v1::Finding::FAULT; }

// Faults with one key count as the same, on one host over time and across hosts.
inline std::string FaultKey(const v1::Finding& finding) {
  return finding.code().empty() ? finding.check() : finding.check() + " " + finding.code();
}

}  // namespace mgmt
