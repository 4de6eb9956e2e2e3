#include "tests/scenarios/scenario.h"

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "base/files.h"

namespace mgmt::testing {
namespace {

constexpr char kBegunMark[] = "begun";

Words LinesOf(const std::string& text) { return absl::StrSplit(text, '\n', absl::SkipEmpty()); }

Words JobsIn(const Sandbox& box, const std::string& states) {
  return LinesOf(box.Run({"squeue", "--noheader", "--states=" + states, "--format=%A"}));
}

int RunsOf(const Sandbox& box, const std::string& job) {
  return static_cast<int>(std::ranges::count(LinesOf(box.JobOutput(job)), kBegunMark));
}

std::string PrimaryAddress(const Sandbox& box, const std::string& instance) {
  const std::string path =
      absl::StrCat("/vnicAttachments?compartmentId=", kCompartment, "&instanceId=", instance);
  for (const std::string& id : Each(CallCloud(box, "GET", path), "/vnicId")) {
    const Json vnic = CallCloud(box, "GET", "/vnics/" + id);
    if (vnic["isPrimary"] == true) return vnic["privateIp"];
  }
  return "no primary VNIC";
}

Json AwaitCount(const std::function<Json()>& read, size_t count) {
  Json found;
  const bool reached = Eventually([&] { return (found = read()).size() >= count; }, kPatience);
  CAPTURE(count, found.size());
  REQUIRE(reached);
  return found;
}

}  // namespace

std::string OneQueue(int nodes, Keys type, Keys queue) {
  return ClusterText({{"cpu", {CpuType("cpu", nodes, std::move(type))}, std::move(queue)}});
}

Keys FallbackToDomain2() {
  return {{"fallback", absl::StrCat("[{availability_domain: '", kDomain2, "'}]")}};
}

std::string RdmaQueue(int nodes) {
  Keys keys = FallbackToDomain2();
  keys["shape"] = kRdmaShape;
  return ClusterText({{"hpc", {GpuType("hpc", nodes, keys)}}});
}

std::string SubmitLongJob(const Sandbox& box, Words flags) {
  flags.push_back("--exclusive");
  return box.Sbatch(flags,
                    absl::StrCat("echo ", kBegunMark, "; ", box.UntilFile("end-$SLURM_JOB_ID")));
}

void AwaitRun(const Sandbox& box, const std::string& job, int run) {
  const bool begun = Eventually([&] { return RunsOf(box, job) >= run; }, kPatience);
  CAPTURE(job, run);
  if (!begun) FAIL(box.Run({"scontrol", "show", "job", job}) << box.Run({"sinfo", "-R"}));
}

std::string StartLongJob(const Sandbox& box, const Words& flags) {
  std::string job = SubmitLongJob(box, flags);
  AwaitRun(box, job);
  return job;
}

void EndJob(const Sandbox& box, const std::string& job) {
  box.Write("end-" + job);
  box.AwaitJob(job);
}

std::string RunShortJob(const Sandbox& box, Words flags, absl::Duration limit) {
  flags.push_back("--exclusive");
  std::string job = box.Sbatch(flags, absl::StrCat("echo ", kBegunMark));
  box.AwaitJob(job, "COMPLETED", limit);
  return job;
}

std::string AwaitText(const std::function<std::string()>& read, const std::string& part) {
  std::string text;
  const bool found = Eventually([&] { return absl::StrContains(text = read(), part); }, kPatience);
  CAPTURE(text, part);
  REQUIRE(found);
  return text;
}

std::string AwaitComment(const Sandbox& box, const std::string& job, const std::string& part) {
  return AwaitText([&] { return box.JobField(job, "admin_comment"); }, part);
}

std::string AwaitReason(const Sandbox& box, const std::string& node, const std::string& part) {
  return AwaitText([&] { return box.NodeReason(node); }, part);
}

Json AwaitEvents(const Sandbox& box, const std::string& reason, size_t count) {
  CAPTURE(reason);
  return AwaitCount([&] { return box.Events(reason); }, count);
}

Json AwaitCalls(const Sandbox& box, const std::string& operation, size_t count) {
  CAPTURE(operation);
  return AwaitCount([&] { return box.Calls(operation); }, count);
}

void AwaitLive(const Sandbox& box, size_t count) {
  std::multiset<std::string> live;
  const bool reached =
      Eventually([&] { return (live = Each(box.LiveInstances(), "/displayName")).size() == count; },
                 kPatience);
  CAPTURE(live, count);
  REQUIRE(reached);
}

Json PartOf(const Sandbox& box, const std::string& name) {
  return Where(box.Mgmt({"status"})["parts"], "/name", name).at(0);
}

std::multiset<std::string> Each(const Json& objects, const std::string& pointer) {
  std::multiset<std::string> values;
  for (const Json& object : objects) values.insert(object.value(Json::json_pointer(pointer), ""));
  return values;
}

std::set<std::string> Distinct(const Json& objects, const std::string& pointer) {
  const std::multiset<std::string> values = Each(objects, pointer);
  return {values.begin(), values.end()};
}

Json Where(const Json& objects, const std::string& pointer, const Json& value) {
  const Json::json_pointer at(pointer);
  Json found = Json::array();
  for (const Json& object : objects) {
    if (object.contains(at) && object[at] == value) found.push_back(object);
  }
  return found;
}

void HoldEnrolment(const Sandbox& box) {
  box.Fault("error", {"operation=ListVnicAttachments", "status=503"});
}

std::vector<pid_t> ProcessesWith(const std::string& text) {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    pid_t pid = 0;
    if (absl::SimpleAtoi(entry.path().filename().string(), &pid) &&
        absl::StrContains(ReadFile(entry.path() / "cmdline").value_or(""), text)) {
      found.push_back(pid);
    }
  }
  return found;
}

void CheckAddresses(const Sandbox& box) {
  // Otherwise all nodes share the loopback address.
  if (!box.has_namespaces()) return;
  const std::string busy = box.Shell(
      "squeue --noheader --states=running --format=%N | xargs -rn1 scontrol show hostnames");
  for (const std::string& node : LinesOf(busy)) {
    CAPTURE(node);
    const Json live = Where(box.LiveInstances(), "/freeformTags/mgmt_node", node);
    REQUIRE(live.size() == 1);
    const std::string address = PrimaryAddress(box, live[0]["id"]);
    CHECK_CONTAINS(box.Run({"scontrol", "show", "node", node}), "NodeAddr=" + address + " ");
    AwaitText([&] { return Where(box.Nodes(), "/hostname", node).dump(); }, '"' + address + '"');
    AwaitText([&] { return box.Exec({"getent", "hosts", node}).out; }, address + " ");
  }
}

void CheckCommonOutcome(const Sandbox& box, const Words& rerun) {
  box.Run({"scancel", "--state=pending"});
  box.Fault("clear");
  CheckAddresses(box);
  const Words started = JobsIn(box, "running,configuring");
  for (const std::string& job : started) box.Write("end-" + job);
  for (const std::string& job : started) box.AwaitJob(job);
  const Words failed = JobsIn(box, "failed,node_fail,boot_fail,timeout");
  CAPTURE(failed);
  CHECK(failed.empty());
  for (const std::string& job : JobsIn(box, "all")) {
    CAPTURE(job);
    if (std::ranges::count(rerun, job) == 0) CHECK(RunsOf(box, job) <= 1);
  }
  // A fence would keep its nodes POWERING_DOWN until the cool-down is over.
  const Json types = box.Mgmt({"status"})["types"];
  for (const std::string& type : Each(types, "/name")) box.Run({"mgmt", "breaker", "reset", type});
  box.CheckDrainsToZero();
}

}  // namespace mgmt::testing
