// The cloud's API is slow to show things, throttles, pages, or behaves as Oracle does not document.
#include "tests/scenarios/scenario.h"

namespace mgmt::testing {
namespace {

void CheckNoNodeWasBlamed(const Sandbox& box) {
  for (const char* reason : {"Lost", "BootFailed", "Shortage", "Swept", "Forgotten"}) {
    CHECK(box.Events(reason) == Json::array());
  }
  CHECK(box.Calls("TerminateInstance").empty());
}

// Restarts the daemon, which then knows of the cloud only what the next listings show.
void RestartAndList(const Sandbox& box, size_t calls) {
  box.Kill("mgmtd");
  const size_t before = box.Calls("ListInstances").size();
  box.Start("mgmtd");
  AwaitCalls(box, "ListInstances", before + calls);
}

TEST_CASE("Instances that the cloud does not show at first are tagged, used and ended", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(3)});
  box.Fault("hide-new", {"seconds=4"});
  StartLongJob(box, {"--nodes=3"});
  const std::string controller = box.Mgmt({"status"})["controller_id"];
  const Json launches = box.Calls("LaunchInstance");
  CHECK(launches.size() == 3);
  CHECK(Each(launches, "/request/freeformTags/mgmt_controller").count(controller) == 3);
  CheckNoNodeWasBlamed(box);
  CheckCommonOutcome(box);
}

TEST_CASE("Listings that leave out instances and addresses cost no node", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(8)});
  box.Fault("hide-new", {"seconds=4", "percent=25"});
  box.Fault("hide-addresses", {"seconds=4", "percent=40"});
  const std::string job = StartLongJob(box, {"--nodes=8"});
  CheckNoNodeWasBlamed(box);
  CHECK(box.Mgmt({"breaker", "show", "cpu"})["failures"] == 0);
  CHECK(box.JobField(job, "RestartCnt") == "0");
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 8);
}

TEST_CASE("Every page is read, and a listing that fails midway proves nothing", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(5)});
  box.Fault("page-size", {"max=2"});
  box.Fault("empty-pages");
  StartLongJob(box, {"--nodes=5"});
  box.Kill("mgmtd");
  box.Fault("error", {"operation=ListInstances", "status=500", "after=2", "count=1"});
  RestartAndList(box, 3);
  AwaitText([&] { return PartOf(box, "cloud").dump(); }, "5 live instances");
  CHECK(Where(box.Calls("ListInstances"), "/status", 500).size() == 1);
  CHECK(Each(box.Nodes(), "/status").count("running") == 5);
  CheckNoNodeWasBlamed(box);
  CheckCommonOutcome(box);
}

TEST_CASE("A launch that fails for now is retried, and is no shortage", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(2, FallbackToDomain2())});
  std::string shown;
  SECTION("throttled") {
    box.Fault("error", {"operation=LaunchInstance", "status=429", "code=TooManyRequests"});
    shown = "429 TooManyRequests";
  }
  SECTION("an unknown code") {
    box.Fault("error", {"operation=LaunchInstance", "status=500", "code=NeverSeenBefore"});
    shown = "500 NeverSeenBefore";
  }
  const std::string job = SubmitLongJob(box);
  AwaitComment(box, job, shown);
  box.Fault("clear");
  AwaitRun(box, job);
  CHECK(box.JobField(job, "RestartCnt") == "0");
  CHECK(Distinct(box.Calls("LaunchInstance"), "/request_headers/opc-retry-token").size() == 1);
  CheckNoNodeWasBlamed(box);
  CheckCommonOutcome(box);
}

TEST_CASE("All nodes start and end at five calls a second", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(10)});
  box.Fault("throttle", {"rate=5"});
  const std::string job = RunShortJob(box, {"--nodes=10"});
  CHECK(box.JobField(job, "RestartCnt") == "0");
  AwaitLive(box, 0);
  CHECK(!Where(box.Calls(), "/status", 429).empty());
  CHECK(box.Events("Shortage").empty());
  CheckCommonOutcome(box);
  CHECK(box.Instances().size() == 10);
}

TEST_CASE("Launches that wait for the rate limit do not starve a termination", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(41), .flags = {"--calls-per-second=4"}});
  const std::string first = StartLongJob(box);
  box.Fault("error", {"operation=LaunchInstance", "status=409", "code=IncorrectState"});
  const std::string large = SubmitLongJob(box, {"--nodes=40"});
  AwaitCalls(box, "LaunchInstance", 2);
  EndJob(box, first);
  AwaitLive(box, 0);
  CHECK(box.JobState(large) == "CONFIGURING");

  box.Run({"scancel", large});
  box.Run({"scontrol", "update", "NodeName=cpu-[2-41]", "State=POWER_DOWN_FORCE"});
  box.CheckDrainsToZero();
  CheckCommonOutcome(box);
}

TEST_CASE("Expired credentials are renewed once for all, and refusals end no node", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(5), .flags = {"--instance-principal"}});
  StartLongJob(box);
  const size_t renewals = box.Calls("X509Federation").size();
  box.Fault("expire-session-tokens", {"rotate=true"});
  const Words burst = {SubmitLongJob(box), SubmitLongJob(box), SubmitLongJob(box, {"--nodes=2"})};
  for (const std::string& job : burst) AwaitRun(box, job);
  CHECK(box.Calls("X509Federation").size() == renewals + 1);

  box.Fault("error", {"operation=ListInstances", "status=401", "code=NotAuthenticated"});
  RestartAndList(box, 3);
  AwaitText([&] { return PartOf(box, "cloud").dump(); }, "did not accept the credentials");
  CHECK(Each(box.Nodes(), "/status").count("running") == 5);
  CheckNoNodeWasBlamed(box);
  CheckCommonOutcome(box);
}

TEST_CASE("An address that moves to another node follows it everywhere", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(2)});
  box.Fault("reuse-addresses");
  const auto address_of = [&](const std::string& node) {
    return Where(box.Nodes(), "/hostname", node).at(0)["ip_address"];
  };
  const std::string first = StartLongJob(box, {"--nodelist=cpu-1"});
  const Json address = address_of("cpu-1");
  EndJob(box, first);
  AwaitLive(box, 0);

  const std::string heir = StartLongJob(box, {"--nodelist=cpu-2"});
  const std::string returned = StartLongJob(box, {"--nodelist=cpu-1"});
  if (box.has_namespaces()) {
    CHECK(address_of("cpu-2") == address);
    CHECK(address_of("cpu-1") != address);
    CHECK(box.Run({"srun", "--jobid=" + heir, "--overlap", "hostname"}) == "cpu-2");
    CHECK(box.Run({"srun", "--jobid=" + returned, "--overlap", "hostname"}) == "cpu-1");
  }
  CheckCommonOutcome(box);
}

TEST_CASE("A node with two interfaces has the address of its primary one", "[cloud]") {
  const Sandbox box({.cluster = OneQueue(6)});
  box.Fault("second-vnic");
  StartLongJob(box, {"--nodes=6"});
  const std::string attachments = absl::StrCat("/vnicAttachments?compartmentId=", kCompartment);
  CHECK(CallCloud(box, "GET", attachments).size() == 12);
  CheckCommonOutcome(box);
}

TEST_CASE("A job lives its whole life however the cloud does what is unconfirmed",
          "[unconfirmed]") {
  const Sandbox box({.cluster = RdmaQueue(2)});
  const std::vector<std::pair<std::string, Words>> switches = {
      {"token-replays-failure", {}},   {"token-ignores-body", {}},
      {"no-work-request-header", {}},  {"no-retry-after", {}},
      {"empty-error-bodies", {}},      {"etag-conflict", {}},
      {"mixed-case-states", {}},       {"merge-tags", {}},
      {"busy-while-provisioning", {}}, {"hold-hostnames", {"seconds=600"}},
      {"hide-terminated", {}}};
  for (const auto& [name, settings] : switches) {
    CAPTURE(name);
    const size_t earlier = box.Instances().size();
    box.Fault(name, settings);
    // The life has a throttled call, lost replies, and a partial launch that is rolled back.
    // Without its body a shortage looks like any other fault, so that round has none.
    const bool falls_back = name != "empty-error-bodies";
    if (falls_back) {
      box.Fault("no-capacity",
                {absl::StrCat("shape=", kRdmaShape), absl::StrCat("ad=", kDomain1), "after=1"});
    }
    box.Fault("error", {"operation=LaunchInstance", "status=429", "after=3", "count=1"});
    box.Fault("lose-reply", {"operation=LaunchInstance", "after=2"});
    box.Fault("lose-reply", {"operation=TerminateInstance"});
    // A new instance that vanishes at a termination with no answer holds its node for 2 min.
    const std::string job = RunShortJob(box, {"--nodes=2"}, kPatience + absl::Minutes(3));
    CHECK(box.JobField(job, "RestartCnt") == "0");
    // Where ended instances vanish, the daemon keeps their records until they show again.
    AwaitLive(box, 0);
    CHECK(box.Instances().size() - earlier == (falls_back ? 3 : 2));
    CheckCommonOutcome(box);
  }
}

}  // namespace
}  // namespace mgmt::testing
