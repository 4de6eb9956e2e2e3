// nccl-tests and rccl-tests, alone, under srun and under mpirun. One process speaks for all ranks.
#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "base/hostlist.h"
#include "sandbox/hardware/tools.h"

namespace mgmt::hardware {
namespace {

// Large messages get this much more than the least that a healthy host reaches, and those of
// kHalfSpeedBytes half as much.
constexpr double kHeadroom = 1.08;
constexpr double kHalfSpeedBytes = 40e6;
constexpr int kMostRows = 1000;
constexpr double kMostRanks = 100'000;

struct Collective {
  const char* name;
  // Bus bandwidth is the algorithm's times this and (ranks - 1) / ranks, or with 0 the same.
  int passes;
  const char* reduction;
};

constexpr Collective kCollectiveKinds[] = {
    {"all_reduce_perf", 2, "sum"},     {"all_gather_perf", 1, "none"},
    {"reduce_scatter_perf", 1, "sum"}, {"alltoall_perf", 1, "none"},
    {"broadcast_perf", 0, "none"},     {"reduce_perf", 0, "sum"},
    {"sendrecv_perf", 0, "sum"},       {"gather_perf", 1, "none"},
    {"scatter_perf", 1, "none"},       {"hypercube_perf", 0, ""}};

struct Ranks {
  std::string lines;
  int count = 0;
  // Each once.
  std::vector<Host*> hosts;
};

// `processes` spread evenly over a hostlist.
Words Spread(const std::string& hostlist, double processes) {
  const Words nodes = ExpandHostlist(hostlist).value_or(Words());
  Words places;
  const auto count = static_cast<size_t>(processes);
  for (size_t rank = 0; rank < count; ++rank) {
    places.push_back(nodes.empty() ? "" : nodes[rank * nodes.size() / count]);
  }
  return places;
}

// `places` has each process's node, or is empty for this one. Returns how it fails, if it does.
std::optional<Printed> PlaceRanks(Call& call, const Words& places, Ranks& ranks) {
  const double each = call.Number("-g", 1) * call.Number("-t", 1);
  std::map<std::string, Host*> found = {{"", &call.host}};
  std::map<Host*, size_t> used;
  for (const std::string& place : places) {
    Host*& host = found[place];
    if (host == nullptr) host = FindHost(call.hosts, place);
    if (host == nullptr) return Failure(1, "mpirun: cannot reach the node " + place);
    if (host->Has("host-hangs")) return Tamper("hang", {});
    if (!used.contains(host)) ranks.hosts.push_back(host);
    const std::string& name = place.empty() ? host->boot.display_name : place;
    const std::vector<int> gpus = host->Gpus();
    for (int gpu = 0; gpu < each; ++gpu) {
      const size_t device = used[host]++;
      if (device >= gpus.size() || !host->CanCompute()) {
        return Printed{absl::StrCat(name, ": Test CUDA failure common.cu:1030 '",
                                    host->CanCompute() ? "invalid device ordinal"
                                                       : "system not yet initialized",
                                    "'\n"),
                       "", 2};
      }
      absl::StrAppendFormat(
          &ranks.lines, "#  Rank %2d Group  0 Pid %6d on %10s device %2d [0x%02x] %s\n",
          ranks.count, 7000 + device, name, device, GpuBus(gpus[device]), host->model.gpu->product);
      ++ranks.count;
    }
  }
  return std::nullopt;
}

// Zero if the ranks cannot reach each other.
double BusBandwidth(const Call& call, const std::vector<Host*>& hosts) {
  const bool networked = hosts.size() > 1;
  double slowest = 1e9;
  for (Host* host : hosts) {
    const Model& model = host->model;
    double speed = networked ? model.pair_bus_gb_per_s : model.node_bus_gb_per_s;
    speed *= host->Speed("slow-node") * (host->Has("nvlink") ? 0.8 : 1);
    if (networked) {
      speed *= host->Speed("slow-nic") * (host->Has("pcie-width") ? 0.5 : 1);
      if (host->Has("rdma-link") || host->Has("wpa") || host->Has("rdma-address")) speed = 0;
    }
    slowest = std::min(slowest, host->Measure(kHeadroom * speed));
  }
  return slowest * LinkSpeed(call.hosts, hosts);
}

std::string ResultTable(const Call& call, int ranks, double peak) {
  const Collective& kind = *std::ranges::find(kCollectiveKinds, call.tool, &Collective::name);
  const double share = kind.passes == 0 ? 1 : kind.passes * (ranks - 1.0) / ranks;
  const double factor = call.Number("-f", 1);
  std::string text = R"(#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
)";
  double sum = 0;
  int rows = 0;
  for (double size = call.Number("-b", 32 << 20);
       size <= call.Number("-e", 32 << 20) && rows < kMostRows; ++rows) {
    const double micros = (size + kHalfSpeedBytes) * std::max(share, 0.5) / peak / 1e3;
    const double speed = size / micros / 1e3;
    const std::string half = absl::StrFormat("  %7.*f  %6.2f  %6.2f  %5d", micros < 1e4 ? 1 : 0,
                                             micros, speed, speed * share, 0);
    absl::StrAppendFormat(&text, "%12.0f  %12.0f  %8s  %6s  %6d%s%s\n", size, size / 4, "float",
                          kind.reduction, -1, half, half);
    sum += speed * share;
    size = factor > 1 ? size * factor : size + call.Number("-i", 1 << 20);
  }
  return absl::StrCat(text, "# Out of bounds values : 0 OK\n# Avg bus bandwidth    : ",
                      sum / std::max(rows, 1), " \n#\n");
}

Printed RunCollective(Call& call, const Words& places) {
  for (const auto& [flag, value] : call.flags) {
    if (call.Number(flag, 0) < 0) {
      return Failure(255, absl::StrCat("invalid value '", value, "' for ", flag));
    }
  }
  if (call.Number("-b", 32 << 20) > call.Number("-e", 32 << 20)) {
    return Failure(255, "invalid sizes for 'minbytes' and 'maxbytes'");
  }
  Ranks ranks;
  if (const std::optional<Printed> failure = PlaceRanks(call, places, ranks)) return *failure;
  if (ranks.count == 0) return Failure(255, "invalid number of GPUs");
  Printed printed{absl::StrFormat(
      "# nThread %.0f nGpus %.0f minBytes %.0f maxBytes %.0f iters: %.0f validation: 1\n#\n"
      "# Using devices\n%s",
      call.Number("-t", 1), call.Number("-g", 1), call.Number("-b", 32 << 20),
      call.Number("-e", 32 << 20), call.Number("-n", 20), ranks.lines)};
  if (const double peak = BusBandwidth(call, ranks.hosts); peak > 0) {
    printed.out += ResultTable(call, ranks.count, peak);
  } else {
    absl::StrAppend(&printed.out, places[0],
                    ": Test NCCL failure common.cu:307 'remote process exited or there was a "
                    "network error / '\n");
    printed.exit_code = 3;
  }
  for (const Host* host : ranks.hosts) {
    const std::string does = host->Tampering(call.tool);
    // RunTool sees to the program that was started.
    const bool started = host == &call.host && call.tool == call.request[kToolWord];
    if (!does.empty() && !started) return Tamper(does, printed);
  }
  return printed;
}

Printed CollectiveTest(Call& call) {
  const Words& request = call.request;
  int tasks = 0;
  if (!absl::SimpleAtoi(request[kTasksWord], &tasks) || tasks < 2 || tasks > kMostRanks) {
    return RunCollective(call, {""});
  }
  if (request[kRankWord] != "0") return {};
  return RunCollective(call, Spread(request[kStepNodesWord], tasks));
}

Printed MpiRun(Call& call) {
  const Words command = call.operands;
  const std::string program = command.empty() ? "" : std::filesystem::path(command[0]).filename();
  const Tool* tool = FindTool(program);
  if (tool == nullptr || tool->run != CollectiveTest) return {.next = Next::kPassOn};
  const double processes = call.Number("-np", -1);
  if (processes < 1 || processes > kMostRanks) return Failure(1, "mpirun: -np is needed");
  Words places = Spread(call.request[kJobNodesWord], processes);
  if (call.Has("--hostfile")) {
    const Words lines = absl::StrSplit(call.request[kFileWord], '\n', absl::SkipWhitespace());
    if (call.Text("--map-by") != "seq") return Failure(2, "mpirun: only --map-by seq is emulated");
    if (lines.size() < places.size()) return Failure(1, "mpirun: the hostfile has too few nodes");
    for (size_t rank = 0; rank < places.size(); ++rank) {
      places[rank] = lines[rank].substr(0, lines[rank].find(' '));
    }
  }
  const std::string refused = call.Parse(*tool, {command.begin() + 1, command.end()});
  if (!refused.empty()) return Failure(1, absl::StrCat(program, ": invalid option ", refused));
  return RunCollective(call, places);
}

}  // namespace

std::vector<Tool> CollectiveTools() {
  const auto gpus = [](const Model& model) { return model.gpus() > 0; };
  std::vector<Tool> tools = {{"mpirun", gpus,
                              "-np,--np,-n= --hostfile,-hostfile,--machinefile= --map-by= "
                              "--bind-to= --oversubscribe --allow-run-as-root -x= ...",
                              MpiRun}};
  for (const Collective& kind : kCollectiveKinds) {
    tools.push_back({kind.name, gpus,
                     "-t,--nthreads= -g,--ngpus= -b,--minbytes= -e,--maxbytes= -i,--stepbytes= "
                     "-f,--stepfactor= -n,--iters= -w,--warmup_iters= -c,--check= -T,--timeout=",
                     CollectiveTest});
  }
  return tools;
}

}  // namespace mgmt::hardware
