#include "daemon/config/health/shapes.h"
#include "tests/daemon/config/fixture.h"

namespace mgmt::config {
namespace {

TEST_CASE("A site's values for a shape go over the built-in ones, and zero turns one off") {
  const v1::HealthSpec health =
      Accepted(
          "health:\n  shapes:\n    BM.GPU.H100.8: {nvlinks: 0, rdma_nics: mlx5_9, "
          "node_bus_gb_per_s: 460.5}\n")
          .site.health();
  const v1::Expected h100 = ExpectedOf("BM.GPU.H100.8", health);
  CHECK(h100.nvlinks() == 0);
  CHECK(h100.rdma_nics_size() == 1);
  CHECK(h100.node_bus_gb_per_s() == 460.5);
  CHECK(h100.nvme_drives() == 16);
  CHECK(ExpectedOf("BM.GPU.H100.8", {}).rdma_nics_size() == 16);
  CHECK(ExpectedOf("VM.GPU.A10.2", health).gpus() == 2);
  CHECK(GpuVendorOf(ExpectedOf("BM.GPU.MI300X.8", health)) == std::string("amd"));
  CHECK(GpuVendorOf(ExpectedOf("BM.Standard.E5.192", health)) == std::string());
}

TEST_CASE("A mistake in health or local_disk is refused at its line") {
  using Case = std::pair<const char*, const char*>;
  const auto [lines, cause] = GENERATE(
      Case{"health:\n  on_fatal: requue\n", "requeue"},
      Case{"health:\n  skip: [nvlnk]\n", "nvlink"}, Case{"health:\n  enable: [xid]\n", "enable"},
      Case{"health:\n  xids: {seven: warn}\n", "Xid's number"},
      Case{"health:\n  xids: {79: replace}\n", "reboot"},
      Case{"health:\n  tools: {fio: fio}\n", "absolute"},
      Case{"health:\n  interval_seconds: 0\n", "interval_seconds"},
      Case{"health:\n  checks: {mine: {command: /bin/check --all}}\n", "as a list"},
      Case{"health:\n  checks: {nhc: {command: /usr/sbin/nhc}}\n", "enable: [nhc]"},
      Case{"health:\n  shapes: {BM.GPU4.8: {nic_latency_us: -1}}\n", "negative"},
      Case{"health:\n  shapes: {BM.GPU.H10O.8: {gpus: 8}}\n", "BM.GPU.H100.8"},
      Case{"health:\n  types: {nothing: {admission: none}}\n", "nothing"},
      Case{"local_disk:\n  path: /var\n", "would hide"},
      Case{"local_disk:\n  layout: raid5\n", "raid0"});
  CAPTURE(lines);
  CHECK_CONTAINS(Refusal(lines), "c.yaml:2: ");
  CHECK_CONTAINS(Refusal(lines), cause);
}

}  // namespace
}  // namespace mgmt::config
