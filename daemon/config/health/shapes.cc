#include "daemon/config/health/shapes.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "base/hostlist.h"

namespace mgmt::config {
namespace {

struct ShapeRow {
  const char* shape;
  // A hostlist's numbers.
  const char* nics;
  int wpa_interfaces;
  int nvlinks;
  double nvlink_gb_per_s;
  bool fabric_manager;
  int nvme_drives;
  double node_bus_gb_per_s;
  double pair_bus_gb_per_s;
  double nic_gbit_per_s;
  double nic_latency_us;
  bool burn;
};

// The figures are those that Oracle's oci-hpc 3.1 checks for.
// clang-format off
constexpr ShapeRow kShapeRows[] = {
    {"BM.GPU4.8",          "0-3,6-17",         16, 12, 25, false,  4, 185, 185,  96, 5, true},
    {"BM.GPU.B4.8",        "1-12,14-17",       16, 12, 25, false,  4, 185, 185,  96, 5, true},
    {"BM.GPU.A100-v2.8",   "1-12,14-17",       16, 12, 25, false,  4, 185, 185,  96, 5, true},
    {"BM.GPU.H100.8",      "0-1,3-10,12-17",   16, 18, 25, true,  16, 440, 440, 192, 5, true},
    {"BM.GPU.H200.8",      "0,3-6,9-11",        8, 18, 25, true,   8, 440, 440, 384, 5, true},
    {"BM.GPU.B200.8",      "0,3-6,9-11",        8, 18, 50, true,   8, 440, 440, 384, 5, false},
    {"BM.GPU.B300.8",      "0-1,7-14,16-21",    8, 18, 50, false,  8, 800, 700, 375, 5, false},
    {"BM.GPU.GB200.4",     "0-1,3-4",           0, 18, 50, false,  4,   0,   0, 384, 9, false},
    {"BM.GPU.GB200-v2.4",  "0-1,3-4",           0, 18, 50, false,  4,   0,   0, 384, 9, false},
    {"BM.GPU.GB200-v3.4",  "0-3,5-8",           0, 18, 50, false,  4,   0, 300, 384, 9, false},
    {"BM.GPU.GB300.4",     "0-3,5-8",           0, 18, 50, false,  4,   0, 440, 384, 9, false},
    {"BM.GPU.MI300X.8",    "0,2-5,7-9",         8,  0,  0, false,  8, 310, 350, 350, 5, true},
    // Its NICs are AMD's Pollara, which oci-hpc does not check, and NVIDIA's tools do not know.
    {"BM.GPU.MI355X.8",    nullptr,             0,  0,  0, false,  0, 310, 350, 350, 5, true},
    {"BM.GPU.MI355X-v0.8", "0-7",               0,  0,  0, false,  0, 310, 350, 350, 5, true},
    {"BM.GPU.MI355X-v1.8", "0-7",               8,  0,  0, false,  0, 310, 350, 350, 5, true},
};
// clang-format on

constexpr int kFullPcieWidth = 16;
constexpr double kPcieGbPerS = 52;

v1::Expected BuiltInExpected(const std::string& shape) {
  v1::Expected expected;
  int gpus = 0;
  if (!absl::StrContains(shape, "GPU") ||
      !absl::SimpleAtoi(shape.substr(shape.rfind('.') + 1), &gpus))
    return expected;
  expected.set_gpus(gpus);
  expected.set_burn(true);
  const ShapeRow* row = std::ranges::find(kShapeRows, shape, &ShapeRow::shape);
  if (row == std::end(kShapeRows)) return expected;
  // A Grace CPU reaches its GPUs by NVLink, and its image sets the NICs up by itself.
  if (!IsRackScale(shape)) {
    expected.set_pcie_width(kFullPcieWidth);
    expected.set_rdma_configured(true);
    // The A100 shapes have PCIe 4, which carries half of it.
    expected.set_pcie_gb_per_s(row->nvlinks == 12 ? 0 : kPcieGbPerS);
  }
  if (row->nics != nullptr) {
    const std::vector<std::string> nics = *ExpandHostlist(std::string("mlx5_[") + row->nics + "]");
    expected.mutable_rdma_nics()->Add(nics.begin(), nics.end());
  }
  expected.set_wpa_interfaces(row->wpa_interfaces);
  expected.set_nvlinks(row->nvlinks);
  expected.set_nvlink_gb_per_s(row->nvlink_gb_per_s);
  expected.set_fabric_manager(row->fabric_manager);
  expected.set_nvme_drives(row->nvme_drives);
  expected.set_node_bus_gb_per_s(row->node_bus_gb_per_s);
  expected.set_pair_bus_gb_per_s(row->pair_bus_gb_per_s);
  expected.set_nic_gbit_per_s(row->nic_gbit_per_s);
  expected.set_nic_latency_us(row->nic_latency_us);
  expected.set_burn(row->burn);
  return expected;
}

}  // namespace

v1::Expected ExpectedOf(const std::string& shape, const v1::HealthSpec& health) {
  v1::Expected expected = BuiltInExpected(shape);
  for (const v1::Expected& own : health.shapes()) {
    if (own.key() != shape) continue;
    if (!own.rdma_nics().empty()) expected.clear_rdma_nics();
    expected.MergeFrom(own);
  }
  expected.set_key(shape);
  return expected;
}

std::vector<std::string> BuiltInShapes() {
  std::vector<std::string> shapes;
  for (const ShapeRow& row : kShapeRows) shapes.emplace_back(row.shape);
  return shapes;
}

const char* GpuVendorOf(const v1::Expected& expected) {
  if (expected.gpus() == 0) return "";
  return absl::StrContains(expected.key(), ".MI") ? "amd" : "nvidia";
}

}  // namespace mgmt::config
