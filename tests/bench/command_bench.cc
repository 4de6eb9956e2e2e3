// What administrators type all day, on a small and a large permanent fleet.
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "tests/bench/call_log.h"
#include "tests/bench/report.h"
#include "tests/fixture/cloud_call.h"

namespace mgmt::bench {
namespace {

using testing::Sandbox;

constexpr int kCommandRuns = 9;

// Four clusters of two forms share the nodes. The subnet's range is only there to be large enough.
std::string PermanentFleetText(int nodes) {
  const testing::Keys fixed = {{"permanent", "true"}, {"private_subnet", "172.16.0.0/16"}};
  testing::Keys pooled = fixed;
  pooled["stand_alone"] = "false";
  std::string text = testing::ClusterText(
      {{"compute", {testing::CpuType("plain", 0, fixed), testing::CpuType("pooled", 0, pooled)}},
       {"burst", {testing::CpuType("burst", 4)}}});
  text += "clusters:\n";
  for (int i = 0; i < 4; ++i) {
    absl::StrAppendFormat(&text, "  - {name: c%d, instance_type: %s, size: %d}\n", i,
                          i == 0 ? "plain" : "pooled", (nodes + i) / 4);
  }
  return text;
}

struct Timing {
  Samples samples;
  int peak_mb = 0;
};

// Runs `mgmt` inside the sandbox with its output in a file, timed by the shell that starts it.
Timing TimeCommand(const Sandbox& box, const std::string& words) {
  const std::string script = absl::StrFormat(R"(set -e
/usr/bin/time -f %%M -o peak mgmt %2$s >out 2>&1 || { cat out >&2; exit 1; }
for _ in $(seq %1$d); do
  start=$EPOCHREALTIME; mgmt %2$s >out 2>&1; echo "$start $EPOCHREALTIME"
done)",
                                             kCommandRuns, words);
  Timing timing;
  for (const absl::string_view line : absl::StrSplit(box.Run({"bash", "-c", script}), '\n')) {
    const std::pair<std::string, std::string> ends = absl::StrSplit(line, ' ');
    timing.samples.push_back(absl::Seconds(std::stod(ends.second) - std::stod(ends.first)));
  }
  timing.peak_mb = std::stoi(box.Read("peak")) / 1024;
  return timing;
}

void AwaitQuiet(const Sandbox& box) {
  CallLog log(box);
  absl::Time since;
  do {
    since = absl::Now();
    absl::SleepFor(absl::Seconds(2));
  } while (!log.Since(since).empty());
}

TEST_CASE("Commands stay quick at 10,000 nodes", "[commands]") {
  struct Target {
    const char* words;
    absl::Duration limit;
    const char* peer;
  };
  // Commands without a target of their own must still feel immediate.
  constexpr absl::Duration kAtOnce = absl::Milliseconds(500);
  const Target targets[] = {
      {"nodes list", absl::Milliseconds(100), "15.0 s"},
      {"nodes list --format json", absl::Milliseconds(100), "9.5 s"},
      {"nodes list --format json --columns ALL", absl::Milliseconds(300), "38.6 s, 2.3 GB"},
      {"nodes get $(cat first)", absl::Milliseconds(15), "1.4 s"},
      {"status", absl::Milliseconds(15), "3.2 s"},
      {"clusters list", absl::Milliseconds(15), "0.7 s"},
      {"plan -f exported.yaml", absl::Milliseconds(50)},
      {"nodes list --format csv --columns ALL", kAtOnce},
      {"nodes list --fields cluster_name=c1 --one-line", kAtOnce},
      {"nodes list --terminated", kAtOnce},
      {"nodes terminate --fields cluster_name=c1 --dry-run", kAtOnce},
      {"nodes reboot --nodes $(cat first) --dry-run", kAtOnce},
      {"clusters get c1", kAtOnce},
      {"clusters resize --cluster c1 --size 1 --dry-run", kAtOnce},
      {"clusters delete --cluster c1 --dry-run", kAtOnce},
      {"clusters create --cluster more --instancetype pooled --count 1 --dry-run", kAtOnce},
      {"network blocks list cluster --cluster c1", kAtOnce},
      {"configurations list", kAtOnce},
      {"export", kAtOnce},
      {"apply -f exported.yaml", kAtOnce},
      {"wait", kAtOnce},
      {"events", kAtOnce},
      {"login list", kAtOnce},
      {"images list --used", kAtOnce},
      {"fabrics list", kAtOnce},
      {"access list", kAtOnce},
      // It lists every instance afresh.
      {"diff", absl::Seconds(5)},
  };
  const Sandbox small({.cluster = PermanentFleetText(10), .flags = {"--no-slurm"}});
  const Sandbox large({.cluster = PermanentFleetText(0), .flags = {"--no-slurm"}});
  const absl::Time start = absl::Now();
  REQUIRE(large.Apply(PermanentFleetText(9'999), {"--no-wait"}).exit_code == 0);
  REQUIRE(large.Exec({"mgmt", "wait"}, absl::Minutes(10)).exit_code == 0);
  Report({.measure = "9,999 permanent nodes from nothing, without Slurm",
          .figure = Show(absl::Now() - start),
          .target = "none",
          .met = true});
  for (const Sandbox* box : {&small, &large}) {
    box->Shell(
        "mgmt export >exported.yaml && mgmt nodes list --format csv --no-header --columns hostname "
        "| head -1 | tr -d '\"' >first");
    AwaitQuiet(*box);
  }
  for (const Target& target : targets) {
    const Timing few = TimeCommand(small, target.words);
    const Timing many = TimeCommand(large, target.words);
    Report({.measure = absl::StrCat("mgmt ", target.words),
            .figure = absl::StrCat(Show(many.samples), ", ", many.peak_mb, " MB"),
            .baseline = absl::StrCat(
                Show(Median(few.samples)), " at 10 nodes",
                target.peer ? absl::StrCat("; oci-hpc ", target.peer, " (quoted)") : ""),
            .target = Show(target.limit) + ", 100 MB",
            .met = Median(many.samples) <= target.limit && many.peak_mb <= 100});
  }
}

TEST_CASE("A command runs on 200 agents at once, and an idle fleet costs few calls", "[idle]") {
  constexpr absl::Duration kWatched = absl::Minutes(4);
  const Sandbox box({.cluster = PermanentFleetText(0), .idle_seconds = 600});
  const auto grow_to = [&](int nodes) {
    REQUIRE(box.Apply(PermanentFleetText(nodes), {"--no-wait"}).exit_code == 0);
    REQUIRE(box.Exec({"mgmt", "wait"}, absl::Minutes(10)).exit_code == 0);
    AwaitQuiet(box);
  };
  grow_to(200);
  ReportMedian("mgmt nodes exec true on 200 agents",
               TimeCommand(box, "nodes exec --fields role=compute -- true").samples,
               absl::Seconds(1), "oci-hpc: ten at a time over SSH");
  grow_to(250);

  CallLog log(box);
  // Like one of our instances, but of a cluster that does not exist.
  testing::Json stray = box.Calls(kLaunch).at(0)["request"];
  stray.erase("metadata");
  stray["freeformTags"]["mgmt_cluster"] = "forgotten";
  stray["freeformTags"]["mgmt_machine"] = "forgotten";
  CallCloud(box, "POST", "/instances", stray);
  const absl::Time start = absl::Now();
  absl::Duration stray_noticed = absl::InfiniteDuration();
  while (absl::Now() < start + kWatched) {
    if (box.Run({"mgmt", "status"}).find("stray") != std::string::npos) {
      stray_noticed = std::min(stray_noticed, absl::Now() - start);
    }
    absl::SleepFor(absl::Seconds(2));
  }
  const double rate =
      static_cast<double>(log.Since(start).size()) / absl::ToDoubleMinutes(kWatched);
  Report({.measure = "Idle cloud calls a minute at 250 nodes",
          .figure = absl::StrFormat("%.2f", rate),
          .baseline = "oci-hpc about 750 (quoted)",
          .target = "15",
          .met = rate <= 15});
  ReportMedian("A stray instance to its line in status", {stray_noticed}, absl::Minutes(10),
               "oci-hpc never");

  // The daemon cannot be reached through a socket that has another name.
  box.Shell(R"(mv "$MGMT_SOCKET" "$MGMT_SOCKET.away")");
  const absl::Time asked = absl::Now();
  box.Run({"scontrol", "update", "nodename=burst-1", "state=power_up"});
  ReportMedian("A lost resume hook to the launch",
               {log.AwaitAccepted(asked, kLaunch).front().time - asked}, absl::Seconds(30),
               "oci-hpc never");
  box.Shell(R"(mv "$MGMT_SOCKET.away" "$MGMT_SOCKET")");
}

}  // namespace
}  // namespace mgmt::bench
