#include <fcntl.h>
#include <sys/stat.h>

#include <atomic>
#include <random>

#include "absl/strings/str_split.h"
#include "agent/checks/kernel_log.h"
#include "tests/checks/test_host.h"

namespace mgmt::agent::checks {
namespace {

using testing::Must;

std::string XidLine(const std::string& rest) { return "NVRM: Xid (PCI:0000:9b:00): " + rest; }

// As an agent that has just started sees it.
std::string AfterStart(const TestHost& node, Findings (*check)(const Host&) = CheckXids) {
  KernelLog log(node.host.boundary, [](Part) {});
  Host host = node.host;
  host.log = &log;
  return Brief(check(host));
}

TEST_CASE("Kernel messages are classed by the catalogue, and by nothing that a user can name") {
  const std::string changed = "154, GPU recovery action changed from 0x0 (None) to ";
  const std::string amd = "amdgpu 0000:0c:00.0: amdgpu: ";
  const std::pair<std::string, const char*> cases[] = {
      {XidLine("13, pid=1, name=python, Graphics Exception"), "xid 13 WARNING"},
      {XidLine("31, Ch 00000008"), "xid 31 WARNING"},
      {XidLine("43, Ch 00000008"), "xid 43 WARNING"},
      {XidLine("45, Ch 00000008"), "xid 45 WARNING"},
      {XidLine("999, new"), "xid 999 WARNING"},
      {XidLine("48, DBE"), "xid 48 FATAL RESET_GPU REBOOT REPLACE"},
      {XidLine("64, remap"), "xid 64 FAULT RESET_GPU REBOOT REPLACE"},
      {XidLine("109, timeout"), "xid 109 FAULT RESET_GPU REBOOT"},
      {XidLine("149, NETIR  Fatal   XC0 i0 Link -1 (0x1)"),
       "xid 149 FATAL RESET_GPU REBOOT REPLACE"},
      {XidLine("145, pid=1, name=a Fatal XC0, RLW Nonfatal XC0 i0 Link 02"), "xid 145 WARNING"},
      {XidLine("149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 04 (0x02a485c6 0x00000000)"),
       "xid 149 FATAL RESET_GPU REBOOT REPLACE"},
      {XidLine("149, NETIR_LINK_EVT  Fatal   XC0 i0 Link 04 (0x026485c6 0x00000000)"),
       "xid 149 WARNING"},
      {"NVRM: Xid (PCI:0000:01:00 GPU-I:05): 94, pid=7194, Contained", "xid 94 WARNING"},
      {"NVRM: Xid (PCI:0000:01:00 GPU-I:01 GPU-CI:00): 109, x", "xid 109 FAULT RESET_GPU REBOOT"},
      {XidLine(changed + "0x3 (Drain P2P)\\x0a"), "xid 154 FAULT RESET_GPU REBOOT"},
      {XidLine(changed + "0x1 (GPU Reset Required)"), "xid 154 FATAL RESET_GPU REBOOT REPLACE"},
      {XidLine(changed + "0x2 (Node Reboot Required)"), "xid 154 FATAL REBOOT REPLACE"},
      {"nvidia-nvswitch3: SXid (PCI:0000:05:00.0): 12028, Non-fatal, Link 32",
       "xid sxid-12028 WARNING"},
      {amd + "GPU reset begin!", "xid amd-reset WARNING"},
      {amd + "GPU reset(2) succeeded!", ""},
      {amd + "GPU reset(2) failed", "xid amd-reset-failed FATAL REBOOT REPLACE"},
      {amd + "{1}socket: 0, die: 0, 10 new uncorrectable hardware errors detected in umc block",
       "xid amd-ras FATAL REBOOT REPLACE"},
      {amd + "0 uncorrectable hardware errors detected in total in umc block", ""},
      {amd + "3 correctable hardware errors detected in umc block", ""},
      {"NVRM: Xid (PCI:[79]: segfault at 0", ""},
      {"audit: name=" + XidLine("79, x"), ""},
  };
  std::mt19937 random(6);
  for (const auto& [text, finding] : cases) {
    CAPTURE(text);
    const std::optional<KernelEvent> event = ParseKernelMessage(text);
    CHECK((event ? Brief({event->finding}) : "") == finding);
    for (int i = 0; i < 50; ++i) {
      std::string broken = text.substr(0, 1 + random() % text.size());
      broken[random() % broken.size()] = static_cast<char>(random());
      const std::optional<KernelEvent> other = ParseKernelMessage(broken);
      if (other) CHECK(other->finding.check() == "xid");
    }
  }
}

TEST_CASE("Captured kernel logs give their Xids and nothing else") {
  const auto folder = testing::Recorded("gpu/kernel");
  if (!folder) return;
  const auto from_dmesg = [&](const std::string& name) {
    TestHost node;
    const std::string text = Must(ReadFile(*folder / name));
    for (absl::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty())) {
      node.Logs(std::string(line.substr(line.find("] ") + 2)));
    }
    return AfterStart(node);
  };
  const std::string of_switch = "xid sxid-20034 FATAL RESET_GPU REBOOT REPLACE; ";
  CHECK(from_dmesg("xid-119.log") == "xid 119 FATAL RESET_GPU REBOOT REPLACE");
  CHECK(from_dmesg("xid-79-sxid-20034.log") ==
        of_switch + of_switch + of_switch + "xid 79 FATAL REBOOT REPLACE");
  TestHost node;
  node.Put("kmsg", Must(ReadFile(*folder / "kmsg-nvswitch.log")) + "\n");
  CHECK(AfterStart(node) == kNoFinding);
  node.Logs(XidLine("13, x"));
  CHECK(AfterStart(node) == "xid 13 WARNING");
}

TEST_CASE("An Xid outlives the agent and the ring buffer, but not the boot") {
  TestHost node;
  node.Logs(XidLine("48, from a user"), 99999, /*priority=*/12);
  node.Logs(XidLine("31, long ago"), 1000);
  node.Logs(XidLine("79, long ago"), 1000);
  node.Logs(XidLine("154, changed from 0x0 (None) to 0x3 (Drain P2P)"));
  node.Logs(XidLine("154, changed from 0x3 (Drain P2P) to 0x0 (None)"));
  CHECK(AfterStart(node) == "xid 79 FATAL REBOOT REPLACE");
  node.Put("kmsg", "");
  CHECK(AfterStart(node) == "xid 79 FATAL REBOOT REPLACE");
  node.Put("proc/sys/kernel/random/boot_id", "second\n");
  CHECK(AfterStart(node) == kNoFinding);
  std::filesystem::remove(node.dir / "kmsg");
  CHECK(AfterStart(node) == "xid unreadable WARNING");
}

TEST_CASE("A log that makes its reader wait, as the kernel's does, is followed too") {
  TestHost node;
  node.host.boundary.kernel_log = node.dir / "pipe";
  REQUIRE(mkfifo(node.host.boundary.kernel_log.c_str(), 0600) == 0);
  const Fd kernel(open(node.host.boundary.kernel_log.c_str(), O_RDWR | O_CLOEXEC));
  std::atomic<int> news = 0;
  KernelLog log(node.host.boundary, [&](Part) { ++news; });
  CHECK(Must(log.Events()).empty());
  Must(WriteAll(kernel.get(), "4,1,5,-;" + XidLine("7")));
  CHECK(Must(log.Events()).empty());
  Must(WriteAll(kernel.get(), "9, x\n SUBSYSTEM=pci\n"));
  CHECK(testing::Eventually([&] { return news == 1; }));
  CHECK(Must(log.Events()).at(0).finding.code() == "79");
}

TEST_CASE("Records that were overwritten before they were read give a warning") {
  TestHost node;
  node.Logs("first");
  node.records += 10;
  node.Logs("a gap from before the agent started");
  {
    KernelLog log(node.host.boundary, [](Part) {});
    node.host.log = &log;
    CHECK(Brief(CheckXids(node.host)) == kNoFinding);
    node.Logs("the next");
    CHECK(Brief(CheckXids(node.host)) == kNoFinding);
    node.records += 10;
    node.Logs(XidLine("79, x"));
    CHECK(Must(log.Events()).size() == 2);
  }
  CHECK(AfterStart(node) == "xid 79 FATAL REBOOT REPLACE; xid overrun WARNING");
}

TEST_CASE("A flood of warnings does not crowd out a fault") {
  TestHost node;
  node.Logs(XidLine("79, x"));
  for (int xid = 1000; xid < 1400; ++xid) node.Logs(XidLine(absl::StrCat(xid, ", x")));
  node.Logs(std::string(100000, 'x'));
  node.Logs(XidLine("48, x"));
  const std::string found = AfterStart(node);
  CHECK_CONTAINS(found, "xid 79 FATAL");
  CHECK_CONTAINS(found, "xid 48 FATAL");
  CHECK(std::count(found.begin(), found.end(), ';') < 130);
}

TEST_CASE("A site classes Xids its own way") {
  TestHost node;
  for (const char* xid : {"13", "48", "74", "79"}) node.Logs(XidLine(absl::StrCat(xid, ", x")));
  Set(node.host.order.mutable_xids(), "13", "reset");
  Set(node.host.order.mutable_xids(), "48", "reboot");
  Set(node.host.order.mutable_xids(), "74", "ignore");
  Set(node.host.order.mutable_xids(), "79", "warn");
  CHECK(AfterStart(node) ==
        "xid 13 FAULT RESET_GPU REBOOT; xid 48 FATAL REBOOT REPLACE; xid 79 WARNING");
}

TEST_CASE("Lost links count on RDMA interfaces only, and not soon after the boot") {
  TestHost node;
  node.AddNic(0);
  node.AddNic(1);
  node.Put("proc/uptime", "5000.00 0.00\n");
  node.Logs("mlx5_core 0000:0c:00.0 rdma0: Link down", 1700);
  node.Logs("mlx5_core 0000:1f:00.0 eth0: Link down", 4000);
  CHECK(AfterStart(node, CheckLinkFlaps) == kNoFinding);
  node.Logs("mlx5_core 0000:0c:00.1 rdma1: Link down", 4000);
  CHECK(AfterStart(node, CheckLinkFlaps) == "rdma_flap link WARNING");
  node.Logs("mlx5_core 0000:0c:00.0 rdma0: Link down", 4100);
  CHECK(AfterStart(node, CheckLinkFlaps) == "rdma_flap link FAULT REBOOT REPLACE");
  node.Put("proc/uptime", "30000.00 0.00\n");
  CHECK(AfterStart(node, CheckLinkFlaps) == kNoFinding);
}

}  // namespace
}  // namespace mgmt::agent::checks
