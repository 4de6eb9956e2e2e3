#include "absl/strings/str_cat.h"
#include "providers/oci/caller.h"
#include "providers/oci/operations.h"
#include "tests/providers/oci/set_rig.h"

namespace mgmt::oci {
namespace {

// Makes a call that no effect makes, as another tool would.
void CallAsAnother(EmulatedCloud& cloud, const Call& call) {
  const ScopedVariable no_proxy("no_proxy", "127.0.0.1");
  const Options options = cloud.ProviderOptions();
  const auto credentials = Must(MakeProfileCredentials(options.settings));
  HttpClient http(options.settings.ca_file());
  Caller caller(options, http, *credentials);
  std::promise<int> status;
  http.Post([&] {
    caller.Make(call, [&](const Answer& answer) { status.set_value(answer.reply.status); });
  });
  const int result = status.get_future().get();
  http.Stop();
  REQUIRE(result == 200);
}

void SetTagsAsAnother(EmulatedCloud& cloud, const std::string& id, const Json& tags) {
  Call call = InstanceCall("UpdateInstance", kScope, id);
  call.method = "PUT";
  call.body = DumpJson({{"freeformTags", tags}});
  CallAsAnother(cloud, call);
}

Json StackTags(const char* controller = "old-controller") {
  return {{"controller_name", controller}, {"cluster_name", "old"}};
}

std::string LaunchAsAnother(EmulatedCloud& cloud, Driver& driver, const LaunchInstance& launch,
                            const Json& tags) {
  const std::string id = driver.Succeed(launch).instance.id;
  REQUIRE(Reaches(driver, id, Instance::State::kRunning));
  SetTagsAsAnother(cloud, id, tags);
  return id;
}

TEST_CASE("An instance is adopted and released, and its other tags stay") {
  const bool merges = GENERATE(false, true);
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  Json theirs = StackTags();
  theirs["mgmt_budget"] = "research";
  const std::string id = LaunchAsAnother(cloud, driver, TestLaunch(1), theirs);
  if (merges) cloud.Fault("merge-tags");
  const TagInstance adoption{kScope, id, "train", "train-set", "gpu-1"};
  driver.Succeed(adoption);
  driver.TakeCalls();
  driver.Succeed(adoption);
  CHECK(driver.TakeCalls() == "GetInstance 200");
  const Instance adopted = driver.Succeed(ListInstances{kScope}).at(0);
  CHECK(adopted.adopted);
  CHECK(absl::StrCat(adopted.cluster, " ", adopted.scale_set, " ", adopted.node) ==
        "train train-set gpu-1");

  Options other = cloud.ProviderOptions();
  other.controller_id = "another-controller";
  CHECK(Driver(other).Fail(adoption).kind == Kind::kInvalid);
  CHECK(Driver(other).Fail(TagInstance{kScope, id}).kind == Kind::kInvalid);

  driver.Succeed(TagInstance{kScope, id});
  driver.Succeed(TagInstance{kScope, id});
  CHECK(driver.Succeed(ListInstances{kScope}).empty());
  CHECK(TagOf(cloud.Truth(id), "mgmt_budget") == "research");
  if (!merges) CHECK(cloud.Truth(id).at("freeformTags").dump() == theirs.dump());
}

TEST_CASE("Tagging keeps within ten tags, and never overwrites a change made meanwhile") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  Json theirs = StackTags();
  for (const char* key : {"a", "b", "c", "d"}) theirs[key] = "x";
  const std::string id = LaunchAsAnother(cloud, driver, TestLaunch(1), theirs);
  const TagInstance adoption{kScope, id, "train", "train-set", "gpu-1"};
  const std::any progress = std::get<Unfinished>(driver.Send(adoption).get()).progress;
  theirs["e"] = "x";
  SetTagsAsAnother(cloud, id, theirs);
  CHECK(std::get<Failure>(driver.Finish(adoption, progress)).kind == Kind::kUnavailable);
  CHECK_CONTAINS(driver.Fail(adoption).message, "remove 1 to make room");

  theirs.erase("a");
  SetTagsAsAnother(cloud, id, theirs);
  driver.Succeed(adoption);
  const Instance adopted = driver.Succeed(GetInstance{kScope, id});
  CHECK(adopted.scale_set == "train-set");
  CHECK(adopted.node.empty());
}

TEST_CASE("A survey finds a stack's set by its members, whatever the form") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  const Ids members = rig.Create(3);
  SetTagsAsAnother(rig.cloud, members[0], StackTags());
  SetTagsAsAnother(rig.cloud, members[1], StackTags());
  const std::string own_template = rig.TemplateInUse();
  EnsureScaleSet unrelated = rig.Request(1, "token-2");
  unrelated.set.name = "unrelated";
  rig.driver.Succeed(unrelated);

  const v1::Survey survey = rig.driver.Succeed(SurveyStack{kScope, "old-controller"});
  CHECK(survey.hosts_size() == 2);
  REQUIRE(survey.sets_size() == 1);
  const v1::Survey::Set& set = survey.sets(0);
  CHECK(set.form() == rig.set.form);
  CHECK(set.id() == rig.set.id);
  CHECK(set.name() == "train");
  CHECK(set.template_id() == own_template);
  CHECK(set.fabric() == rig.set.offer.fabric());
  CHECK(set.group() == rig.group);
  CHECK(set.members_size() == 3);

  rig.cloud.Fault("error", {{"operation", rig.ListOperation()}, {"status", "404"}});
  CHECK(rig.driver.Fail(SurveyStack{kScope, "old-controller"}).kind == Kind::kNotFound);
}

TEST_CASE("A survey describes the stack's live instances and their compute cluster") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  LaunchInstance grouped = TestLaunch(1, TestOffer("BM.GPU.H100.8"));
  grouped.offer.set_cluster("old");
  grouped.group = driver.Succeed(EnsureGroup{"old-group", "token", grouped.offer});
  LaunchInstance plain = TestLaunch(2);
  plain.offer.set_smt(false);
  const std::string grouped_id = LaunchAsAnother(cloud, driver, grouped, StackTags());
  const std::string plain_id = LaunchAsAnother(cloud, driver, plain, StackTags());
  LaunchAsAnother(cloud, driver, TestLaunch(3), StackTags("other-controller"));
  driver.Succeed(
      TerminateInstance{kScope, LaunchAsAnother(cloud, driver, TestLaunch(4), StackTags())});

  const v1::Survey survey = driver.Succeed(SurveyStack{kScope, "old-controller"});
  REQUIRE(survey.hosts_size() == 2);
  const v1::Survey::Host& host = survey.hosts(survey.hosts(0).instance_id() == plain_id ? 0 : 1);
  CHECK(host.name() == "node-2");
  CHECK(host.running());
  CHECK(host.tags().at("cluster_name") == "old");
  CHECK(host.address() == driver.Succeed(ListAddresses{kScope, {}, {plain_id}}).at(plain_id));
  CHECK(host.offer().DebugString() == plain.offer.DebugString());
  REQUIRE(survey.sets_size() == 1);
  CHECK(survey.sets(0).form() == v1::COMPUTE_CLUSTER);
  CHECK(survey.sets(0).name() == "old");
  CHECK(Ids(survey.sets(0).members().begin(), survey.sets(0).members().end()) == Ids{grouped_id});

  CHECK(driver.Succeed(SurveyStack{kScope, "nobody"}).hosts().empty());
  CHECK(driver.Fail(SurveyStack{kScope, ""}).kind == Kind::kInvalid);
}

TEST_CASE("A survey has the stack's event rules, which can be turned off and on") {
  EmulatedCloud cloud;
  Driver driver(cloud.ProviderOptions());
  for (const char* controller : {"old-controller", "other-controller"}) {
    Json rule = ParseJson(R"({"displayName": "starts", "isEnabled": true, "condition": "{}",
        "actions": {"actions": [{"actionType": "FAAS", "isEnabled": true}]}})");
    rule["compartmentId"] = kCompartment;
    rule["freeformTags"] = StackTags(controller);
    CallAsAnother(cloud, {.operation = "CreateRule",
                          .service = Service::kEvents,
                          .method = "POST",
                          .path = "/rules",
                          .body = DumpJson(rule),
                          .retry_token = controller});
  }
  const SurveyStack survey{kScope, "old-controller"};
  REQUIRE(driver.Succeed(survey).rules_size() == 1);
  const v1::Survey::Rule rule = driver.Succeed(survey).rules(0);
  CHECK(rule.name() == "starts");
  for (const bool enabled : {false, true}) {
    driver.Succeed(SwitchRule{kScope, rule.id(), enabled});
    CHECK(driver.Succeed(survey).rules(0).enabled() == enabled);
    CHECK(driver.Succeed(SurveyStack{kScope, "other-controller"}).rules(0).enabled());
  }
  cloud.Fault("error", {{"operation", "ListRules"}, {"status", "404"}});
  CHECK_CONTAINS(driver.Fail(survey).message, "cloudevents-rules");
}

class StartCounter : public emulator::Machines {
 public:
  void Start(const emulator::Boot&) override { ++starts; }
  void Stop(const std::string&, bool) override {}
  std::string Console(const std::string&) override { return ""; }
  std::atomic<int> starts = 0;
};

TEST_CASE("An instance is renamed, and rebooted once for each token") {
  StartCounter machines;
  EmulatedCloud cloud(&machines);
  Driver driver(cloud.ProviderOptions());
  const std::string id = driver.Succeed(TestLaunch(1)).instance.id;
  REQUIRE(Reaches(driver, id, Instance::State::kRunning));
  driver.Succeed(RenameInstance{kScope, id, "gpu-7"});
  CHECK(driver.Succeed(ListInstances{kScope}).at(0).display_name == "gpu-7");

  const auto is_running = [&] { return StateOf(cloud.Truth(id)) == "RUNNING"; };
  for (const bool soft : {false, true}) {
    const RebootInstance reboot{kScope, id, soft, soft ? "soft-token" : "hard-token"};
    driver.Succeed(reboot);
    REQUIRE(testing::Eventually([&] { return machines.starts == 2 + soft && is_running(); }));
    driver.Succeed(reboot);
    CHECK(is_running());
  }
  CHECK(machines.starts == 3);
}

}  // namespace
}  // namespace mgmt::oci
