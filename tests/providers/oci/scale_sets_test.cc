#include "absl/time/clock.h"
#include "tests/providers/oci/set_rig.h"

namespace mgmt::oci {
namespace {

constexpr char kNewerImage[] = "ocid1.image.oc1.phx.aaaanewer";

Ids Without(Ids ids, const std::string& id) {
  std::erase(ids, id);
  return ids;
}

void TurnOnUnconfirmed(EmulatedCloud& cloud) {
  for (const char* name :
       {"pool-refills", "memory-cluster-shrinks", "hide-deleted", "template-in-use",
        "etag-conflict", "token-replays-failure", "token-ignores-body", "no-work-request-header",
        "mixed-case-states", "empty-pages"}) {
    cloud.Fault(name);
  }
  cloud.Fault("page-size", {{"max", "2"}});
}

TEST_CASE("A set is made, grows, loses exactly one member and ends, with nothing left") {
  const v1::Form form = EVERY_SET_FORM;
  const bool unconfirmed = GENERATE(false, true);
  CAPTURE(form, unconfirmed);
  SetRig rig(form);
  if (unconfirmed) TurnOnUnconfirmed(rig.cloud);
  const Ids first = rig.Create(2);
  REQUIRE(first.size() == 2);
  CHECK(rig.driver.Succeed(rig.Request(5, "token-2")) == rig.set.id);
  const std::vector<Instance> listed = rig.driver.Succeed(ListInstances{kScope});
  REQUIRE(listed.size() == 2);
  CHECK(listed[0].scale_set == "train-set");
  CHECK(listed[0].cluster == "train");
  CHECK(listed[0].instance_type == "small");
  CHECK(listed[0].machine.empty());
  CHECK(!listed[0].on_demand);

  const Ids first_templates = rig.Templates();
  rig.driver.Succeed(rig.Resize(3, true));
  const Ids second = rig.Members();
  CHECK(rig.Templates() == first_templates);

  rig.cloud->DeclareImage(kNewerImage);
  rig.set.offer.set_image(kNewerImage);
  rig.driver.Succeed(rig.Resize(4, true));
  const Ids all = rig.Members();
  REQUIRE(all.size() == 4);
  for (const std::string& id : all) {
    const bool older = std::ranges::count(second, id) > 0;
    CHECK(rig.driver.Succeed(GetInstance{kScope, id}).image == (older ? kImage : kNewerImage));
  }
  CHECK(rig.Templates() == Ids{rig.TemplateInUse()});

  // OCI itself would choose one of the oldest.
  const std::string victim = Without(Without(second, first[0]), first[1]).at(0);
  rig.driver.Succeed(RemoveMember{rig.set, victim});
  rig.driver.Succeed(RemoveMember{rig.set, victim});
  REQUIRE(Reaches(rig.driver, victim, Instance::State::kTerminated));
  const bool keeps_size = form == v1::MEMORY_CLUSTERS && !unconfirmed;
  CHECK(rig.Await().size() == (keeps_size ? 4 : 3));
  if (keeps_size) rig.driver.Succeed(rig.Resize(3, false));
  CHECK(rig.Await().size() == 3);
  CHECK(rig.Live() == Without(all, victim));
  CHECK(rig.Members() == rig.Live());

  const DeleteScaleSet deletion{rig.set, rig.Live()};
  rig.driver.Succeed(deletion);
  rig.driver.Succeed(deletion);
  rig.Await(v1::ScaleSetState::ENDED);
  rig.driver.Succeed(DeleteTemplates{rig.set});
  CHECK(rig.Live().empty());
  CHECK(rig.CountSets() == 0);
  CHECK(rig.Templates().empty());
  CHECK(rig.driver.Succeed(rig.Request(1, "token-3")) != rig.set.id);
}

TEST_CASE("No change of a set ends a member that was not named") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  const Ids members = rig.Create(3);
  const auto refused = [&](const Effect& effect) {
    const Failure failure = rig.driver.Fail(effect);
    CHECK(failure.kind == Kind::kUnavailable);
    return failure.message;
  };
  CHECK_CONTAINS(refused(rig.Resize(2, false)), "OCI would choose which to end");
  CHECK_CONTAINS(refused(DeleteScaleSet{rig.set, Without(members, members[1])}), members[1]);

  const ResizeScaleSet outdated = rig.Resize(6, true);
  rig.cloud.Fault("slow-scaling", {{"seconds", "600"}});
  rig.driver.Succeed(rig.Resize(4, true));
  CHECK(rig.Await(v1::ScaleSetState::CHANGING).size() == 4);
  CHECK_CONTAINS(refused(ResizeScaleSet{rig.set, 3}), "busy");
  if (rig.set.form != v1::MEMORY_CLUSTERS) refused(RemoveMember{rig.set, members[0]});
  CHECK(rig.Live() == members);
  rig.cloud.Fault("clear");
  CHECK(rig.Members().size() == 4);
  CHECK_CONTAINS(refused(outdated), "has changed");

  rig.cloud.Fault("slow-terminate", {{"seconds", "600"}});
  rig.cloud.Fault("terminate", {{"node", members[0]}});
  CHECK(rig.Members().size() == 3);
  CHECK_CONTAINS(refused(rig.Resize(3, false)), "still has 4 instances");
  CHECK(rig.Await().size() == 4);
}

TEST_CASE("A change is dropped when the set changes between the look and the call") {
  SetRig rig(EVERY_SET_FORM);
  const bool deletes = GENERATE(false, true);
  CAPTURE(rig.set.form, deletes);
  const Ids members = rig.Create(2);
  const Effect change =
      deletes ? Effect(DeleteScaleSet{rig.set, members}) : Effect(ResizeScaleSet{rig.set, 2});
  std::any progress;
  do {
    rig.driver.TakeCalls();
    progress = std::get<Unfinished>(rig.driver.Send(change, progress).get()).progress;
  } while (!absl::StrContains(rig.driver.TakeCalls(), "Instances 200"));

  rig.driver.Succeed(rig.Resize(3, true));
  const Ids grown = rig.Members();
  CHECK(std::get<Failure>(rig.driver.Finish(change, progress)).kind == Kind::kUnavailable);
  CHECK(grown.size() == 3);
  CHECK(rig.Live() == grown);
}

TEST_CASE("A change whose outcome is unknown acts once, however often it is repeated") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  const auto lose_reply = [&](const std::string& operation, const Effect& effect) {
    // On a connection that it has used before, libcurl sends a request again by itself.
    rig.cloud.Fault("lose-reply", {{"operation", operation}, {"count", "2"}});
    CHECK(rig.driver.Fail(effect).kind == Kind::kUnknownOutcome);
    rig.cloud.Fault("clear");
  };
  lose_reply("CreateInstanceConfiguration", rig.Request(3));
  lose_reply(rig.CreateOperation(), rig.Request(3));
  rig.cloud.Fault("expire-retry-tokens");
  CHECK(rig.Create(3).size() == 3);
  CHECK(rig.CountSets() == 1);
  CHECK(rig.Templates().size() == 1);

  const ResizeScaleSet growth = rig.Resize(4, true);
  lose_reply(rig.UpdateOperation(), growth);
  CHECK(rig.driver.Fail(growth).kind == Kind::kUnavailable);
  const Ids members = rig.Members();
  REQUIRE(members.size() == 4);

  const RemoveMember removal{rig.set, members[2]};
  lose_reply(rig.RemoveOperation(), removal);
  rig.driver.Succeed(removal);
  CHECK(rig.Members() == Without(members, members[2]));
  CHECK(rig.Live() == Without(members, members[2]));

  const DeleteScaleSet deletion{rig.set, rig.Live()};
  lose_reply(rig.DeleteOperation(), deletion);
  rig.driver.Succeed(deletion);
  rig.Await(v1::ScaleSetState::ENDED);
  lose_reply("DeleteInstanceConfiguration", DeleteTemplates{rig.set});
  rig.driver.Succeed(DeleteTemplates{rig.set});
  CHECK(rig.Templates().empty());
}

TEST_CASE("A token keeps its template when the settings change, and a new token replaces it") {
  SetRig rig(v1::INSTANCE_POOL);
  rig.cloud.Fault("error", {{"operation", "CreateInstancePool"}, {"status", "503"}});
  rig.driver.Fail(rig.Request(1));
  const Ids first = rig.Templates();
  REQUIRE(first.size() == 1);

  Options changed = rig.cloud.ProviderOptions();
  changed.ssh_authorized_keys.pop_back();
  Driver restarted(changed);
  restarted.Fail(rig.Request(1));
  CHECK(rig.Templates() == first);
  restarted.Fail(rig.Request(1, "token-2"));
  CHECK(rig.Templates().size() == 1);
  CHECK(rig.Templates() != first);
}

TEST_CASE("A set that is not found has ended only when a whole listing lacks it") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  const Ids members = rig.Create(1);
  rig.cloud.Fault("error", {{"operation", rig.GetOperation()}, {"status", "404"}});
  CHECK(rig.driver.Fail(ReadScaleSet{rig.set}).kind == Kind::kNotFound);
  CHECK(rig.driver.Fail(DeleteScaleSet{rig.set, members}).kind == Kind::kNotFound);

  rig.cloud.Fault("clear");
  rig.cloud.Fault("hide-deleted");
  rig.driver.Succeed(DeleteScaleSet{rig.set, members});
  rig.Await(v1::ScaleSetState::ENDED);
  CHECK(rig.driver.total_delay > absl::ZeroDuration());
  rig.cloud.Fault("error", {{"operation", rig.ListOperation()}, {"status", "404"}});
  CHECK(rig.driver.Fail(ReadScaleSet{rig.set}).kind == Kind::kNotFound);
}

TEST_CASE("A growth that fails is explained like a launch, and its size can be taken back") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  rig.Create(1);
  const auto cause = [&](absl::Time since) {
    return rig.driver.Succeed(ExplainScaleSet{rig.set, since}).cause.kind;
  };
  const absl::Time start = absl::Now();
  CHECK(cause(start) == Kind::kUnknownOutcome);
  const auto fail_to_grow = [&](const char* fault,
                                const std::map<std::string, std::string>& settings) {
    rig.cloud.Fault("clear");
    rig.cloud.Fault(fault, settings);
    rig.driver.Succeed(rig.Resize(4, true));
    const Ids members = rig.Members();
    CHECK(members.size() == 2);
    REQUIRE(testing::Eventually([&] {
      return std::holds_alternative<Succeeded>(rig.driver.Finish(rig.Resize(2, false)));
    }));
    CHECK(rig.Members() == members);
    return cause(start);
  };
  const std::string shape = rig.set.offer.shape();
  CHECK(fail_to_grow("no-capacity", {{"shape", shape}, {"after", "1"}}) == Kind::kNoCapacity);
  CHECK(fail_to_grow("quota", {{"shape", shape}, {"instances", "2"}}) == Kind::kQuota);
  CHECK(fail_to_grow("subnet-full", {}) == Kind::kSubnetFull);
  const std::string doomed = TextOf(rig.cloud->Instances().back(), "id");
  CHECK(rig.driver.Succeed(ExplainLaunch{kScope, doomed}).cause.kind == Kind::kSubnetFull);

  CHECK(cause(absl::Now() + absl::Minutes(1)) == Kind::kUnknownOutcome);
  rig.cloud.Fault("error", {{"operation", "ListWorkRequests"}, {"status", "404"}});
  CHECK(cause(start) == Kind::kUnknownOutcome);
}

TEST_CASE("A cluster network that fails says why, also once OCI has forgotten it") {
  SetRig rig(v1::CLUSTER_NETWORK);
  const bool forgotten = GENERATE(false, true);
  if (forgotten) rig.cloud.Fault("hide-deleted");
  rig.cloud.Fault("cluster-network-fails");
  const absl::Time start = absl::Now();
  rig.set.id = rig.driver.Succeed(rig.Request(2));
  rig.Await(v1::ScaleSetState::ENDED);
  if (forgotten) {
    CHECK(rig.driver.Fail(rig.Request(2)).kind == Kind::kTokenRejected);
  } else {
    CHECK(rig.driver.Succeed(rig.Request(2)) == rig.set.id);
  }
  CHECK(rig.driver.Succeed(ExplainScaleSet{rig.set, start}).cause.kind == Kind::kNoCapacity);
}

TEST_CASE("A cluster network that hangs can be deleted") {
  SetRig rig(v1::CLUSTER_NETWORK);
  rig.cloud.Fault("cluster-network-hangs");
  rig.set.id = rig.driver.Succeed(rig.Request(2));
  rig.Await(v1::ScaleSetState::CHANGING);
  rig.driver.Succeed(DeleteScaleSet{rig.set});
  rig.Await(v1::ScaleSetState::ENDED);
  CHECK(rig.CountSets() == 0);
}

TEST_CASE("A member is detached even before its set's id is known, and a stray is terminated") {
  SetRig rig(v1::CLUSTER_NETWORK);
  const Ids members = rig.Create(2);
  rig.driver.Succeed(RemoveMember{rig.Request(0).set, members[0]});
  CHECK(rig.Await().size() == 1);
  rig.driver.Succeed(RemoveMember{rig.set, rig.driver.Succeed(TestLaunch(1)).instance.id});
  CHECK(rig.Await().size() == 1);
  CHECK(rig.Live() == Ids{members[1]});
}

TEST_CASE("Another's set grows from our template, and gets its own back") {
  SetRig rig(EVERY_SET_FORM);
  CAPTURE(rig.set.form);
  rig.cloud.Fault("template-in-use");
  Options other = rig.cloud.ProviderOptions();
  other.controller_id = "another-controller";
  rig.set.id = Driver(other).Succeed(rig.Request(2));
  const Ids theirs = rig.Templates();
  REQUIRE(theirs.size() == 1);

  rig.driver.Succeed(rig.Resize(3, true));
  CHECK(rig.Members().size() == 3);
  CHECK(rig.driver.Succeed(ListInstances{kScope}).size() == 1);
  CHECK(rig.Templates().size() == 2);

  CHECK_CONTAINS(
      rig.driver.Fail(DeleteTemplates{rig.set, "ocid1.instanceconfiguration.oc1.phx.gone"}).message,
      "still exists");
  CHECK(rig.Templates().size() == 2);
  rig.driver.Succeed(DeleteTemplates{rig.set, theirs[0]});
  rig.driver.Succeed(DeleteTemplates{rig.set});
  CHECK(rig.TemplateInUse() == theirs[0]);
  CHECK(rig.Templates() == theirs);
  CHECK(rig.Live().size() == 3);
  CHECK(rig.driver.Succeed(rig.Request(1, "token-2")) != rig.set.id);
}

}  // namespace
}  // namespace mgmt::oci
