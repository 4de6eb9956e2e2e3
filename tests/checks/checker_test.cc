#include <sys/stat.h>

#include <atomic>
#include <cstdlib>
#include <set>

#include "absl/algorithm/container.h"
#include "agent/checks/slot.h"
#include "agent/checks/tools.h"
#include "tests/checks/test_host.h"

namespace mgmt::agent::checks {
namespace {

using testing::Eventually;
using testing::Must;

// Leaves on only these of the built-in checks, so that the real machine plays no part.
void Only(v1::HealthOrder& order, const std::vector<std::string>& checks) {
  for (const char* check : kPassiveChecks) {
    if (!absl::c_linear_search(checks, check)) order.add_skip(check);
  }
}

v1::OwnCheck* AddScript(v1::HealthOrder& order, const std::string& name,
                        const std::string& script) {
  v1::OwnCheck* check = order.add_checks();
  check->set_key(name);
  for (const std::string& word : {std::string("sh"), std::string("-c"), script}) {
    check->add_command(word);
  }
  return check;
}

bool Finds(const Checker& checker, const std::string& findings) {
  Eventually([&] {
    const Results results = checker.results();
    return results.complete && Brief(results.findings) == findings;
  });
  CHECK(Brief(checker.results().findings) == findings);
  return checker.results().complete;
}

TEST_CASE("A CPU node checks only its disk, and a disabled order nothing") {
  TestHost node;
  node.host.order.add_skip("nhc");
  Checker checker(node.host.boundary, [] {});
  CHECK_FALSE(checker.results().complete);
  checker.SetOrder(node.host.order);
  checker.RunAll();
  CHECK(checker.results().complete);
  CHECK(checker.results().checks == std::vector<std::string>{"root_disk"});
  checker.SetOrder({});
  CHECK(checker.results().complete);
  CHECK(checker.results().checks.empty());
}

TEST_CASE("Every passive check but the scratch disk's has a probe") {
  TestHost node;
  node.AddNic(0);
  node.expected().set_pcie_width(16);
  node.expected().set_pcie_gb_per_s(52);
  node.expected().set_nvlinks(18);
  node.expected().set_fabric_manager(true);
  node.expected().set_wpa_interfaces(1);
  node.expected().set_rdma_configured(true);
  node.expected().set_nvme_drives(1);
  std::set<std::string> checks = {"local_disk"};
  for (const char* vendor : {"nvidia", "amd"}) {
    node.host.order.set_gpu_vendor(vendor);
    for (const auto& [name, probe] : ProbesOf(node.host)) {
      checks.insert(probe.checks.begin(), probe.checks.end());
    }
  }
  CHECK(checks == std::set<std::string>(std::begin(kPassiveChecks), std::end(kPassiveChecks)));
}

TEST_CASE("An Xid is told without waiting for a round, and only a successful reset ends it") {
  TestHost node;
  node.host.order.set_gpu_vendor("nvidia");
  node.host.order.set_interval_seconds(3600);
  Only(node.host.order, {"xid"});
  const std::string xid = "NVRM: Xid (PCI:0000:9b:00): ";
  const std::string lasting = "xid 79 FATAL REBOOT REPLACE";
  const std::string again = "xid 48 FATAL RESET_GPU REBOOT REPLACE; ";
  {
    std::atomic<bool> told = false;
    Checker checker(node.host.boundary, [&] { told = !checker.results().findings.empty(); });
    checker.SetOrder(node.host.order);
    CHECK(Finds(checker, ""));
    for (const char* code : {"48,", "62,", "79,"}) node.Logs(xid + code);
    CHECK(Eventually([&] { return told.load(); }));
    CHECK_FALSE(checker.ResetGpus([] { return absl::UnknownError("in use"); }).ok());
    checker.RunAll();
    CHECK(checker.results().findings.size() == 3);
    Must(checker.ResetGpus([&] {
      node.Logs(xid + "48,");
      return absl::OkStatus();
    }));
    checker.RunAll();
    CHECK(Brief(checker.results().findings) == again + lasting);
  }
  Checker restarted(node.host.boundary, [] {});
  restarted.SetOrder(node.host.order);
  CHECK(Finds(restarted, again + lasting));
}

TEST_CASE("NVML is read by a process of its own, whose hang is a fault and holds up no reset") {
  TestHost node;
  setenv("LD_LIBRARY_PATH", MGMT_BIN_DIR "/../tests/nvml", 1);
  setenv("TEST_NVML_HANG", (node.dir / "hang").c_str(), 1);
  node.host.boundary.tool_seconds = 1;
  node.host.order.set_gpu_vendor("nvidia");
  node.expected().set_pcie_width(16);
  Only(node.host.order, {"gpu_count", "gpu_pcie", "ecc"});
  const auto says = [](Checker& checker, const std::string& message) {
    return Eventually([&] {
      checker.RunAll();
      const Findings findings = checker.results().findings;
      return findings.size() == 1 && IsFault(findings[0]) && findings[0].message() == message;
    });
  };
  Checker checker(node.host.boundary, [] {});
  checker.SetOrder(node.host.order);
  CHECK(says(checker, "GPU 0000:9b:00 has 8 PCIe lanes, not 16"));
  node.Put("hang", "");
  CHECK(says(checker, "NVIDIA's driver does not answer"));
  Must(checker.ResetGpus([&] {
    std::filesystem::remove(node.dir / "hang");
    return absl::OkStatus();
  }));
  CHECK(says(checker, "GPU 0000:9b:00 has 8 PCIe lanes, not 16"));
}

TEST_CASE("A site's checks fail by their exit codes, and keep their first words") {
  TestHost node;
  v1::HealthOrder& order = node.host.order;
  Only(order, {});
  AddScript(order, "a", "echo ok");
  AddScript(order, "b", "echo load is $$ >&2; exit 3");
  AddScript(order, "c", "exit 1")->set_on_failure("replace");
  AddScript(order, "d", "exit 1")->set_on_failure("warn");
  AddScript(order, "e", "exit 1")->set_on_failure("reboot");
  AddScript(order, "f", "yes")->set_on_failure("replace");
  AddScript(order, "g", "")->set_command(0, node.dir / "absent");
  order.add_warn_only("e");
  Checker checker(node.host.boundary, [] {});
  checker.SetOrder(order);
  REQUIRE(Finds(checker,
                "b FAULT; c FAULT REBOOT REPLACE; d WARNING; e WARNING; f unreadable FAULT; "
                "g unreadable FAULT"));
  const std::string first = checker.results().findings.at(0).message();
  CHECK_CONTAINS(first, "sh exited with 3: load is ");
  checker.RunAll();
  CHECK(checker.results().findings.at(0).message() == first);
  order.mutable_checks()->DeleteSubrange(1, 6);
  checker.SetOrder(order);
  CHECK(Finds(checker, ""));
}

TEST_CASE("A tool is found where the site, the PATH or the image has it") {
  TestHost node;
  for (const char* name : {"opt/openmpi-4.1/bin/some-mpi-tool", "own"}) {
    node.Put(name, "");
    chmod((node.dir / name).c_str(), 0755);
  }
  const auto find = [&](const char* name) {
    return FindTool(node.host.order, node.dir.path(), name);
  };
  CHECK(Must(find("some-mpi-tool")) == node.dir / "opt/openmpi-4.1/bin/some-mpi-tool");
  CHECK(find("sh").ok());
  Set(node.host.order.mutable_tools(), "sh", node.dir / "own");
  Set(node.host.order.mutable_tools(), "cat", node.dir / "absent");
  CHECK(Must(find("sh")) == node.dir / "own");
  CHECK_CONTAINS(find("cat").status().message(), "health.tools");
}

// A slot in virtual time, on a host that booted at time zero.
struct TimedSlot {
  explicit TimedSlot(const std::string& name) : check(name) {
    slot.Renew({.checks = {name}, .every = absl::Hours(1)}, {});
  }

  std::string At(int seconds, bool is_wrong, const std::string& code = "",
                 const Verdict& verdict = Settling(kNeedsReboot)) {
    const absl::Time now = absl::FromUnixSeconds(seconds);
    Outcome outcome{.findings = Findings(), .uptime = 1.0 * seconds, .started = now, .ended = now};
    if (is_wrong) outcome.findings->push_back(Found(check, code, verdict, "wrong"));
    return slot.Take(outcome) ? Brief(slot.findings()) : "looks again";
  }

  std::string check;
  Slot slot;
};

TEST_CASE("What is wrong after a boot settles for a time, and is then a fault") {
  TimedSlot timed("oca_state");
  CHECK(timed.At(100, true) == "oca_state SETTLING REBOOT");
  CHECK(timed.slot.due() == absl::FromUnixSeconds(101));
  CHECK(timed.At(1199, true) == "oca_state SETTLING REBOOT");
  CHECK(timed.At(1200, true) == "looks again");
  CHECK(timed.At(1201, true) == "oca_state FAULT REBOOT");
  CHECK(timed.slot.due() == absl::FromUnixSeconds(1321));
  CHECK(timed.At(1321, false) == kNoFinding);
  CHECK(timed.slot.due() == absl::FromUnixSeconds(1321 + 3600));
}

TEST_CASE("One bad answer is no fault, and the boot excuses nothing that has been right") {
  TimedSlot timed("rdma_link");
  CHECK(timed.At(100, false) == kNoFinding);
  CHECK(timed.At(200, true) == "looks again");
  CHECK(timed.At(201, false) == kNoFinding);
  CHECK(timed.At(300, true) == "looks again");
  CHECK(timed.At(301, true) == "rdma_link FAULT REBOOT");
}

TEST_CASE("Garbled output warns of a tool that was never understood, and else is a fault") {
  TimedSlot timed("nvme");
  CHECK(timed.At(100, false) == kNoFinding);
  CHECK(timed.At(5000, true, kGarbled, kWarning) == "nvme garbled WARNING");
  CHECK(timed.At(6000, false) == kNoFinding);
  CHECK(timed.At(7000, true, kGarbled, kWarning) == "looks again");
  CHECK(timed.At(7001, true, kGarbled, kWarning) == "nvme garbled FAULT REBOOT");
}

TEST_CASE("The cloud's agent has time to restart") {
  TimedSlot timed("oca_state");
  CHECK(timed.At(5000, true) == "oca_state SETTLING REBOOT");
  CHECK(timed.At(5299, true) == "oca_state SETTLING REBOOT");
  CHECK(timed.At(5300, true) == "looks again");
}

TEST_CASE("An interface has time to authenticate again") {
  TimedSlot timed("wpa_auth");
  CHECK(timed.At(5000, true) == "wpa_auth SETTLING REBOOT");
  CHECK(timed.At(5019, true) == "wpa_auth SETTLING REBOOT");
  CHECK(timed.At(5020, true) == "looks again");
  CHECK(timed.At(5021, true) == "wpa_auth FAULT REBOOT");
}

}  // namespace
}  // namespace mgmt::agent::checks
