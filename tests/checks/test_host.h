// A host made of files, with tools that answer from a table.
#pragma once

#include <filesystem>
#include <fstream>
#include <map>
#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/checks/probes.h"
#include "base/files.h"
#include "proto/health.h"
#include "tests/support/testing.h"

namespace mgmt::agent::checks {

// Such as "xid 79 FATAL REBOOT REPLACE", and "; " between findings.
inline std::string Brief(const Findings& findings) {
  return absl::StrJoin(findings, "; ", [](std::string* out, const v1::Finding& finding) {
    absl::StrAppend(out, FaultKey(finding), " ", v1::Finding::Severity_Name(finding.severity()));
    for (const int remedy : finding.remedies()) absl::StrAppend(out, " ", v1::Remedy_Name(remedy));
  });
}

inline constexpr char kNoFinding[] = "";

inline void Set(google::protobuf::RepeatedPtrField<v1::Setting>* settings, const std::string& key,
                const std::string& value) {
  v1::Setting* setting = settings->Add();
  setting->set_key(key);
  setting->add_value(value);
}

struct TestHost {
  TestHost() {
    host.boundary = {.sys_dir = dir / "sys",
                     .proc_dir = dir / "proc",
                     .kernel_log = dir / "kmsg",
                     .root_dir = dir.path(),
                     .state_dir = dir / "state"};
    host.order.set_enabled(true);
    host.run = [this](const Command& command) -> absl::StatusOr<Output> {
      const std::string name = std::filesystem::path(command.argv[0]).filename();
      const auto answer = answers.find(name);
      if (answer == answers.end()) return absl::NotFoundError(name + " is not installed");
      return answer->second;
    };
    Put("kmsg", "");
    Put("proc/uptime", "100000.00 0.00\n");
    Put("proc/sys/kernel/random/boot_id", "first\n");
  }

  // Readers see the old content or the new.
  void Put(const std::string& name, const std::string& content) const {
    const std::filesystem::path path = dir.path() / name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(dir / "new") << content;
    std::filesystem::rename(dir / "new", path);
  }

  void Says(const std::string& tool, const std::string& text, int exit_code = 0) {
    answers[tool] = Output{.exit_code = exit_code, .out = text};
  }

  void Logs(const std::string& text, int64_t seconds = 99999, int priority = 4) {
    std::ofstream(dir / "kmsg", std::ios::app)
        << priority << "," << ++records << "," << seconds * 1000000 << ",-;" << text << "\n";
  }

  void AddGpu(const std::string& address, const std::string& vendor) const {
    const std::string folder = "sys/bus/pci/devices/" + address;
    Put(folder + "/vendor", vendor + "\n");
    Put(folder + "/class", "0x030200\n");
    Put(folder + "/config", std::string(64, '\1'));
  }

  // mlx5_N with the interface rdmaN, up and with an address.
  void AddNic(int number) {
    const std::string folder = absl::StrCat("sys/class/infiniband/mlx5_", number);
    Put(folder + "/ports/1/state", "4: ACTIVE\n");
    Put(folder + "/ports/1/gids/0", "fe80:0000:0000:0000:0a00:27ff:fe00:0001\n");
    Put(folder + "/ports/1/gids/3", "0000:0000:0000:0000:0000:ffff:0ae0:0001\n");
    Put(absl::StrCat(folder, "/device/net/rdma", number, "/mtu"), "4220\n");
    expected().add_rdma_nics(absl::StrCat("mlx5_", number));
  }

  void AddDrive(const std::string& name, const std::string& transport = "pcie") const {
    Put("sys/class/nvme/" + name + "/transport", transport + "\n");
    Put("sys/class/nvme/" + name + "/state", "live\n");
  }

  v1::Expected& expected() { return *host.order.mutable_expected(); }

  testing::TempDir dir;
  Host host;
  std::map<std::string, absl::StatusOr<Output>> answers;
  int records = 0;
};

}  // namespace mgmt::agent::checks
