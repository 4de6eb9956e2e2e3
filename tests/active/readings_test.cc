#include "agent/active/readings.h"

#include <cmath>
#include <random>

#include "base/process.h"
#include "tests/active/rig.h"

namespace mgmt::agent::active {
namespace {

using Kind = Verdict::Kind;

std::string Capture(const std::string& name) {
  const auto path = testing::Recorded("gpu/" + name);
  return path ? Must(ReadFile(*path)) : "";
}

TEST_CASE("Captured runs of nccl-tests and perftest are read") {
  const std::string pair = Capture("nccl/allreduce-oci-h100x16.log");
  if (pair.empty()) return;
  const CollectiveReading h100 = ReadCollective(pair);
  CHECK(h100.ranks == 16);
  CHECK(h100.average == 464.075);
  REQUIRE(h100.bus_bandwidths.size() == 5);
  CHECK(h100.bus_bandwidths[4] == std::pair<uint64_t, double>(17179869184, 471.22));
  const CollectiveReading a100 = ReadCollective(Capture("nccl/allreduce-a100x8.log"));
  CHECK(a100.ranks == 8);
  CHECK(a100.average == 68.4048);
  REQUIRE(a100.bus_bandwidths.size() == 34);
  CHECK(a100.bus_bandwidths.back().second == 235.26);
  const auto gbits = ReadPerftest(Capture("perftest/ib_write_bw-all-sizes.log"), 65536);
  CHECK(std::abs(gbits.value_or(0) - 177.568) < 0.001);

  for (size_t size = 0; size < pair.size(); ++size) {
    const std::optional<double> average = ReadCollective(pair.substr(0, size)).average;
    REQUIRE(average.value_or(464.075) == 464.075);
  }
}

TEST_CASE("DCGM's verdict counts only for the tests that were asked for") {
  const auto kind = [](const std::string& test, const std::string& result) {
    return ReadDiagnosis(Diagnosis(test, result), {"memory"}).kind;
  };
  const std::string fails = R"("status": "Fail", "warnings": [{"warning": "bad", "error_id": )";
  CHECK(kind("memory", R"("status": "Pass")") == Kind::kPassed);
  CHECK(kind("pcie", R"("status": "Pass")") == Kind::kNone);
  CHECK(kind("GPU Memory", fails + "58}]") == Kind::kFailed);
  // A library that cannot be opened, and a status that is none.
  CHECK(kind("memory", fails + "22}]") == Kind::kNone);
  CHECK(kind("memory", R"("status": "F?il")") == Kind::kNone);
  CHECK(ReadDiagnosis(R"({"DCGM GPU Diagnostic": {"runtime_error": "busy"}})", {}).detail ==
        "busy");
}

TEST_CASE("The real dd, and the table of routes, are read") {
  const Output dd = Must(Run({.argv = {"dd", "if=/dev/zero", "of=/dev/null", "bs=1M", "count=2"},
                              .env = {{"LC_ALL", "C"}}}));
  CHECK(ReadDd(dd.err).mb_per_s > 0);
  CHECK(ReadDd("dd: error reading '/dev/nvme0n1': Input/output error\n" + dd.err).io_error);
  CHECK(ReadDefaultInterface("Iface Destination Gateway Flags RefCnt Use Metric Mask\n"
                             "rdma0\t0000E00A\t00000000\t0001\t0\t0\t0\t0000F0FF\t0\n"
                             "eth1\t00000000\t0100000A\t0003\t0\t0\t200\t00000000\t0\n"
                             "eth0\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\n") == "eth0");
}

TEST_CASE("Cut or garbled output of a failed run never reads as a pass") {
  const std::string nccl =
      Must(RunChecked({.argv = {"sh", "-c", Mpirun("464", "3 FAILED"), "", "", "2"}}));
  const std::string dcgm = Diagnosis("memory", R"("status": "Fail")");
  const std::string rvs =
      "[RESULT] [1.5] [burn] [GPU:: 1] GFLOPS 9 Target GFLOPS: 5 met: TRUE\n"
      "[RESULT] [1.5] [burn] [GPU:: 2] GFLOPS 1 Target GFLOPS: 5 met: FALSE\n";
  const std::string fio = R"({"jobs": [{"error": 5, "read": {"bw_bytes": 100}}]})";
  REQUIRE(ReadCollective(nccl).wrong);
  REQUIRE(ReadDiagnosis(dcgm, {"memory"}).kind == Kind::kFailed);
  REQUIRE(ReadRvs(rvs, 2).kind == Kind::kFailed);
  REQUIRE(ReadFio(fio).io_error);
  std::mt19937 random(6);
  const auto spoil = [&](std::string text) {
    if (random() % 3 == 0) return text.substr(0, random() % text.size());
    // A digit is left out, since no parser can tell one number from another.
    const std::string junk("\0\n\xff\"{}[]:,# -xe", 15);
    for (size_t left = 1 + random() % 4; left > 0; --left) {
      text[random() % text.size()] = junk[random() % junk.size()];
    }
    return text;
  };
  for (int round = 0; round < 1000; ++round) {
    const std::string texts[] = {spoil(nccl), spoil(dcgm), spoil(rvs), spoil(fio),
                                 spoil(kBandwidthTable)};
    CAPTURE(round);
    REQUIRE(!ReadCollective(texts[0]).average);
    REQUIRE(ReadDiagnosis(texts[1], {"memory"}).kind != Kind::kPassed);
    REQUIRE(ReadRvs(texts[2], 2).kind != Kind::kPassed);
    REQUIRE(!ReadFio(texts[3]).mb_per_s);
    REQUIRE(std::isfinite(ReadPerftest(texts[4], 65536).value_or(0)));
  }
  CHECK(ReadDiagnosis("{\"a\":" + std::string(100'000, '['), {"memory"}).kind == Kind::kNone);
}

}  // namespace
}  // namespace mgmt::agent::active
