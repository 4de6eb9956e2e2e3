#include "agent/active/single.h"

#include <glob.h>
#include <unistd.h>

#include <future>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "agent/active/collective.h"
#include "agent/active/readings.h"
#include "agent/disks/drives.h"
#include "base/status.h"

namespace mgmt::agent::active {
namespace {

// Every answer is exact: integers, and products small enough for any floating-point type.
constexpr char kCupyScript[] = R"(import cupy, numpy
random = numpy.random.RandomState(1)
words = random.randint(0, 2**32, 1 << 24, dtype=numpy.uint32)
left, right = (random.randint(-1, 2, (1024, 1024)).astype(numpy.float32) for _ in range(2))
product = left @ right
mixed = (words * numpy.uint32(2654435761)) ^ (words >> numpy.uint32(7))

def mistake():
    there = cupy.asarray(words)
    if (there.get() != words).any():
        return "a transfer"
    if (((there * numpy.uint32(2654435761)) ^ (there >> numpy.uint32(7))).get() != mixed).any():
        return "integer arithmetic"
    for kind in (numpy.float16, numpy.float32, numpy.float64):
        a, b, wanted = (cupy.asarray(matrix.astype(kind)) for matrix in (left, right, product))
        if any(bool((a @ b != wanted).any()) for _ in range(200)):
            return "a matrix product"
    free = cupy.cuda.Device().mem_info[0]
    blocks = [cupy.empty(1 << 26, dtype=numpy.uint32) for _ in range(free * 8 // 10 >> 28)]
    for pattern in map(numpy.uint32, (0, 0xFFFFFFFF, 0x55555555, 0xAAAAAAAA)):
        for block in blocks:
            block.fill(pattern)
        if any(bool((block != pattern).any()) for block in blocks):
            return "a pattern in memory"

count = cupy.cuda.runtime.getDeviceCount()
for gpu in range(count):
    with cupy.cuda.Device(gpu):
        found = mistake()
        cupy.get_default_memory_pool().free_all_blocks()
    if found:
        print("mismatch: GPU %d got %s wrong" % (gpu, found))
        break
else:
    print("sound: %d GPUs" % count)
)";

// Any working GPU reaches the target, in GFLOPS.
constexpr char kRvsAction[] = R"(  module: gst
  device: all
  parallel: true
  count: 1
  duration: 30000
  ramp_interval: 5000
  log_interval: 10000
  copy_matrix: false
  target_stress: 5000
  ops_type: sgemm
  matrix_size_a: 8640
  matrix_size_b: 8640
  matrix_size_c: 8640
  lda: 8640
  ldb: 8640
  ldc: 8640
)";

void Judge(Trial& trial, const std::string& check, const ToolRun& run, const Verdict& verdict) {
  if (verdict.kind == Verdict::Kind::kFailed) {
    trial.Report(check, "failed", Blame::kHardware, absl::StrCat(run.tool, ": ", verdict.detail),
                 run);
  } else if (verdict.kind != Verdict::Kind::kPassed || !run.succeeded()) {
    trial.ReportSilence(check, run, verdict.detail);
  }
}

// The last of the tests is one that takes a duration.
void Diagnose(Trial& trial, const std::string& check, const std::vector<std::string>& tests) {
  const absl::StatusOr<std::string> dcgmi = trial.Find("dcgmi");
  if (!dcgmi.ok()) return trial.CannotRun(check, dcgmi.status().message());
  std::string parameters = tests.back() + ".test_duration=30";
  // DCGM skips the tests on a model that it has no table for.
  for (const std::string& test : tests) absl::StrAppend(&parameters, ";", test, ".is_allowed=true");
  const ToolRun run =
      trial.Run({.argv = {*dcgmi, "diag", "-r", absl::StrJoin(tests, ","), "-p", parameters, "-j"},
                 .timeout = absl::Seconds(60 + 120 * tests.size())});
  Judge(trial, check, run, ReadDiagnosis(run.out, tests));
}

void StressAmdGpus(Trial& trial, const std::string& check, int gpus, const std::string& settings) {
  const absl::StatusOr<std::string> rvs = trial.Find("rvs");
  if (!rvs.ok()) return trial.CannotRun(check, rvs.status().message());
  const absl::StatusOr<std::string> file = trial.WriteInput(
      check + ".conf", absl::StrCat("actions:\n- name: ", check, "\n", kRvsAction, settings));
  if (!file.ok()) return trial.CannotRun(check, file.status().message());
  const ToolRun run = trial.Run({.argv = {*rvs, "-c", *file}, .timeout = absl::Seconds(240)});
  Judge(trial, check, run, ReadRvs(run.out, gpus));
}

// Empty if there is none.
std::string FirstMatch(const std::string& pattern) {
  glob_t found{};
  std::string path = glob(pattern.c_str(), 0, nullptr, &found) == 0 ? found.gl_pathv[0] : "";
  globfree(&found);
  return path;
}

void BurnNvidiaGpus(Trial& trial) {
  const absl::StatusOr<std::string> fryer = trial.Find("gpu-fryer");
  if (!fryer.ok()) return Diagnose(trial, "burn", {"targeted_stress"});
  Command command{.argv = {*fryer}, .timeout = absl::Seconds(120)};
  // It looks for the library by a name that only a developer's package has.
  for (const char* folder : {"/usr/lib64", "/usr/lib/*-linux-gnu"}) {
    const std::string library =
        FirstMatch(absl::StrCat(trial.host().root_dir, folder, "/libnvidia-ml.so.1"));
    if (!library.empty()) command.argv = {*fryer, "--nvml-lib-path", library};
  }
  command.argv.push_back("20");
  const ToolRun run = trial.Run(command);
  Judge(trial, "burn", run, ReadFryer(absl::StrCat(run.out, "\n", run.err)));
}

// oci-hpc's Python or the system's, if it has CuPy.
std::string PythonWithCupy(const std::string& root) {
  for (const char* prefix : {"/config/venv/*/oci", "/usr/local", "/usr"}) {
    const std::string found =
        FirstMatch(absl::StrCat(root, prefix, "/lib*/python3*/*-packages/cupy"));
    if (found.empty()) continue;
    const std::string python = found.substr(0, found.rfind("/lib")) + "/bin/python3";
    return access(python.c_str(), X_OK) == 0 ? python : root + "/usr/bin/python3";
  }
  return "";
}

void SeekNvidiaCorruption(Trial& trial, int gpus) {
  if (const std::string python = PythonWithCupy(trial.host().root_dir); !python.empty()) {
    const ToolRun run =
        trial.Run({.argv = {python, "-I", "-c", kCupyScript}, .timeout = absl::Seconds(180)});
    if (absl::StartsWith(run.out, "mismatch: ")) {
      return Judge(trial, "corruption", run, {Verdict::Kind::kFailed, run.out});
    }
    if (run.succeeded() && run.out == absl::StrCat("sound: ", gpus, " GPUs\n")) return;
    // That CuPy may be for another CUDA, or another processor.
  }
  Diagnose(trial, "corruption", {"memory", "diagnostic"});
}

}  // namespace

void CheckGpus(Trial& trial, const v1::CheckSpec& spec) {
  const int gpus = GpusOf(trial, spec);
  if (gpus == 0 || trial.order().gpu_vendor().empty()) return;
  const bool amd = trial.order().gpu_vendor() == "amd";
  CheckAllReduce(trial, spec);
  if (trial.order().expected().burn() && trial.Wants("burn")) {
    amd ? StressAmdGpus(trial, "burn", gpus, "  hot_calls: 100\n") : BurnNvidiaGpus(trial);
  }
  if (trial.Wants("corruption")) {
    amd ? StressAmdGpus(trial, "corruption", gpus, "  matrix_init: rand\n  self_check: true\n")
        : SeekNvidiaCorruption(trial, gpus);
  }
}

void CheckDrives(Trial& trial) {
  const std::string check = "nvme_io";
  if (!trial.Wants(check)) return;
  const Host& host = trial.host();
  const std::vector<std::string> drives =
      disks::LocalDriveNames(host.root_dir, host.sys_dir, host.device_dir);
  const int expected = trial.order().expected().nvme_drives();
  if (std::ssize(drives) < expected) {
    trial.Report(check, "missing", Blame::kHardware,
                 absl::StrCat("there are ", drives.size(), " of ", expected, " NVMe drives"));
  }
  const absl::StatusOr<std::string> fio = trial.Find("fio");
  std::vector<std::future<ToolRun>> runs;
  for (const std::string& drive : drives) {
    const std::string path = absl::StrCat(host.device_dir, "/", drive);
    Command command{
        .argv = {"dd", "if=" + path, "of=/dev/null", "iflag=direct", "bs=16M", "count=128"}};
    if (fio.ok()) {
      command.argv = {*fio,           "--readonly",      "--output-format=json",
                      "--direct=1",   "--rw=read",       "--bs=1M",
                      "--iodepth=16", "--runtime=10",    "--ioengine=libaio",
                      "--time_based", "--name=" + drive, "--filename=" + path};
    }
    runs.push_back(
        std::async(std::launch::async, [&trial, command] { return trial.Run(command); }));
  }
  bool complained = false;
  for (size_t i = 0; i < drives.size(); ++i) {
    const ToolRun run = runs[i].get();
    const DriveReading reading = fio.ok() ? ReadFio(run.out) : ReadDd(run.err);
    if (reading.io_error) {
      trial.Report(check, "failed", Blame::kHardware, drives[i] + " cannot be read", run);
    } else if (run.succeeded() && reading.mb_per_s) {
      trial.AddFigure("nvme_read", drives[i], *reading.mb_per_s, "MB/s");
    } else if (run.end == ToolRun::End::kHung) {
      trial.Report(check, "hang", Blame::kUnknown, "reading " + drives[i] + " does not end", run);
    } else if (!std::exchange(complained, true)) {
      trial.ReportSilence(check, run);
    }
  }
}

v1::CheckResult RunSingleChecks(const Host& host, const v1::HealthOrder& order,
                                const std::stop_token& stop) {
  Trial trial(host, order, {.deadline = absl::Now() + absl::Minutes(15)}, stop);
  CheckGpus(trial, {});
  CheckDrives(trial);
  if (stop.stop_requested()) trial.CannotRun("allreduce", "the checks were stopped");
  return trial.result();
}

}  // namespace mgmt::agent::active
