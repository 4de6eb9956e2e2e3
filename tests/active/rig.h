// A node of two GPUs, two NICs and two drives, whose tools are scripts.
#pragma once

#include <unistd.h>

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/active/active.h"
#include "base/files.h"
#include "tests/support/testing.h"

namespace mgmt::agent::active {

using testing::Must;

// The body of an mpirun that prints a run with as many ranks as it is asked for.
inline std::string Mpirun(const std::string& bus, const std::string& wrong = "0 OK") {
  return absl::StrCat(
      "for rank in $(seq \"$2\"); do echo \"#  Rank $rank Group 0 Pid 1 on n device 0\"; done\n",
      "echo ' 1024 256 float sum -1 1.0 2.0 ", bus, " 0 1.0 2.0 ", bus, " 0'\n",
      "echo '# Out of bounds values : ", wrong, "'\necho '# Avg bus bandwidth    : ", bus, " '\n");
}

inline std::string Diagnosis(const std::string& test, const std::string& result) {
  return absl::StrCat(R"({"DCGM Diagnostic": {"test_categories": [{"tests": [)",
                      R"({"name": "software", "results": [{"status": "Pass"}]}, {"name": ")", test,
                      R"(", "results": [{"entity_id": 0, "status": "Pass"}, {"entity_id": 1, )",
                      result, "}]}]}]}}\n");
}

inline constexpr char kBandwidthTable[] =
    " #bytes     #iterations    BW peak[Gb/sec]    BW average[Gb/sec]   MsgRate[Mpps]\n"
    " 65536      10000            196.20             196.05 \t\t   0.373936\n";
inline constexpr char kLatencyTable[] =
    " #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    "
    "t_stdev[usec]   99% percentile[usec]   99.9% percentile[usec] \n"
    " 8       10000          2.91           9.40         3.02     \t       3.05     \t0.09\t\t3.3 "
    "\t\t4.1\n";
inline constexpr char kFioReport[] = R"({"jobs": [{"error": 0, "read": {"bw_bytes": 6500000000}}]})"
                                     "\n";

inline std::string Prints(const std::string& text) { return "cat <<'END'\n" + text + "END\n"; }

// Such as "burn failed REBOOT REPLACE; rdma_latency slow WARNING".
inline std::string Summary(const v1::CheckResult& result) {
  return absl::StrJoin(result.findings(), "; ", [](std::string* text, const v1::Finding& finding) {
    absl::StrAppend(text, finding.check(), " ", finding.code());
    if (finding.severity() != v1::Finding::FAULT) *text += " WARNING";
    for (const int remedy : finding.remedies()) *text += " " + v1::Remedy_Name(remedy);
  });
}

// Negative if there is none.
inline double FigureOf(const v1::CheckResult& result, const std::string& name,
                       const std::string& part = "") {
  for (const v1::Figure& figure : result.figures()) {
    if (figure.name() == name && figure.part() == part) return figure.value();
  }
  return -1;
}

struct Rig {
  Rig() {
    for (const char* folder : {"agent/slurm", "bin", "dev", "root/etc"}) {
      Must(MakeDirectories(dir / folder));
    }
    order.set_gpu_vendor("nvidia");
    order.set_job_uid(geteuid());
    v1::Expected& expected = *order.mutable_expected();
    expected.set_key("BM.GPU.H100.8");
    expected.set_gpus(2);
    expected.set_nvme_drives(2);
    expected.set_burn(true);
    expected.set_node_bus_gb_per_s(440);
    expected.set_pair_bus_gb_per_s(400);
    expected.set_nic_gbit_per_s(192);
    expected.set_nic_latency_us(5);
    for (const std::string number : {"0", "1"}) {
      expected.add_rdma_nics("mlx5_" + number);
      const std::string controller = dir / ("sys/class/nvme/nvme" + number);
      Must(MakeDirectories(absl::StrCat(controller, "/nvme", number, "n1")));
      Must(WriteFile(controller + "/model", "SAMSUNG MZWLR3T8HCLS-00AU3\n"));
      Must(WriteFile(controller + "/transport", "pcie\n"));
    }
    for (const char* name : {"mpirun", "all_reduce_perf", "gpu-fryer", "dcgmi", "rvs", "fio",
                             "ib_write_bw", "ib_write_lat"}) {
      v1::Setting& tool = *order.add_tools();
      tool.set_key(name);
      tool.add_value(dir / "bin/" + name);
    }
    Tool("mpirun", Mpirun("464.5"));
    Tool("all_reduce_perf", "");
    Tool("gpu-fryer", "echo All GPUs seem healthy");
    Tool("dcgmi", Prints(Diagnosis("diagnostic", R"("status": "Pass")")));
    Tool("fio", Prints(kFioReport));
    Tool("ib_write_bw", Prints(kBandwidthTable));
    Tool("ib_write_lat", Prints(kLatencyTable));
    Tool("srun", "while [ \"$1\" != /bin/sh ]; do shift; done\nexec \"$@\"");
  }

  // Each call is written down.
  void Tool(const std::string& name, const std::string& body) const {
    Must(WriteFile(dir / "bin/" + name, "#!/bin/sh\necho \"$*\" >>\"$0.calls\"\n" + body, 0755));
  }
  void Remove(const std::string& name) const { std::filesystem::remove(dir / "bin/" + name); }
  std::string Calls(const std::string& name) const {
    return ReadFile(dir / "bin/" + name + ".calls").value_or("");
  }

  testing::TempDir dir;
  Host host{dir / "agent", dir / "root", dir / "sys", dir / "dev"};
  v1::HealthOrder order;
};

}  // namespace mgmt::agent::active
