// A rollout through the real programs.
#include "absl/strings/str_cat.h"
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

constexpr char kGoodImage[] = "ocid1.image.oc1.phx.aaaaaaaaexamplegood";
constexpr char kBadImage[] = "ocid1.image.oc1.phx.aaaaaaaaexamplebad";

std::string RolloutSiteText() {
  const Keys type = GpuType(
      "plain", 0,
      {{"permanent", "true"}, {"private_subnet", "172.16.32.0/19"}, {"max_number_nodes", ""}});
  // The on-demand types make the emulator know the other images.
  return ClusterText({{"compute", {type}},
                      {"burst",
                       {CpuType("good", 1, {{"image_id", kGoodImage}}),
                        CpuType("bad", 1, {{"image_id", kBadImage}})}}}) +

         "health: {types: {plain: {admission: passive}}}\n";
}

size_t SwapsOf(const Sandbox& box, const std::string& image) {
  const Json calls = box.Calls("UpdateInstance");
  return std::ranges::count_if(calls, [&](const Json& call) {
    return call["status"] == 200 && absl::StrContains(call["request"].dump(), image);
  });
}

std::string DeclaredImage(const Sandbox& box) {
  return Query(box, "export")["queues"][0]["instance_types"][0]["image_id"];
}

TEST_CASE("A rollout spares a running job, stops at a bad canary, and is undone", "[rollout]") {
  const Sandbox box({.cluster = RolloutSiteText()});
  if (!box.has_namespaces()) {
    WARN("skipped: namespaces are not allowed here");
    return;
  }
  Do(box, "clusters create --cluster c --instancetype plain --count 2 --names one,two");
  const Words instances = Column(box.LiveInstances(), "id");
  const std::string job = box.Sbatch({"-w", "one", "--no-requeue"}, box.UntilFile("finish"));
  box.AwaitJob(job, "RUNNING");
  const auto rollout = [&] { return Query(box, "rollout status")["rollouts"][0]; };

  CheckRefused(box, "rollout start --cluster good", "on-demand nodes need no rollout");
  CheckRefused(box, "rollout undo", "has had no rollout");
  CheckRefused(box, "nodes boot-volume-swap --nodes one", "--drain waits for them");
  const std::string update =
      absl::StrCat("clusters update-instance-config --cluster-name c --image-id ", kGoodImage);
  CheckRefused(box, update + " --cloud-init x", "a step under `setup`", 2);
  CHECK_CONTAINS(Do(box, update + " --bvr --dry-run"), "waiting: one,two");
  CHECK(Do(box, "diff") == "No differences.\n");

  Do(box, update);
  const Json drift = Query(box, "diff");
  REQUIRE(drift.size() == 1);
  CHECK(drift[0]["subject"] == "one,two");
  CHECK(drift[0]["field"] == "image_id");
  CHECK(drift[0]["actual"] == kGpuImage);
  CHECK(Query(box, "rollout status")["drift"][0]["needs"] == "swap");

  // The idle node is the canary.
  Do(box, "rollout start --no-wait");
  REQUIRE(
      Eventually([&] { return box.NodeReason("one").starts_with("mgmt: rollout"); }, kPatience));
  CHECK(Column(rollout()["nodes"], "state") == Words{"renewing", "done"});
  CHECK(box.JobState(job) == "RUNNING");
  CHECK(SwapsOf(box, kGoodImage) == 1);
  box.Write("finish");
  Do(box, "rollout start");
  box.AwaitJob(job);
  CHECK(SwapsOf(box, kGoodImage) == 2);
  CHECK(Do(box, "diff") == "No differences.\n");

  box.Fault("ecc", {absl::StrCat("image=", kBadImage)});
  CheckRefused(box, absl::StrCat("rollout start --image ", kBadImage), "one failed its admission");
  CHECK(Column(rollout()["nodes"], "state") == Words{"failed", "waiting"});
  CHECK(DeclaredImage(box) == kBadImage);
  CHECK_CONTAINS(box.NodeState("one"), "DRAIN");

  Do(box, "rollout undo");
  CHECK(DeclaredImage(box) == kGoodImage);
  CHECK(SwapsOf(box, kBadImage) == 1);
  CHECK(SwapsOf(box, kGoodImage) == 3);
  CHECK(Do(box, "diff") == "No differences.\n");
  CHECK(Column(box.Instances(), "id") == instances);
  CHECK(box.Events("Repairing").empty());
  box.AwaitJob(box.Sbatch({"-N", "2"}));
}

}  // namespace
}  // namespace mgmt::testing::permanent
