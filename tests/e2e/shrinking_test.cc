// Which nodes end when a cluster shrinks.
#include "absl/strings/str_cat.h"
#include "tests/fixture/permanent_site.h"

namespace mgmt::testing::permanent {
namespace {

// Runs `mgmt LINE` on a terminal, and says yes once the file `answer` exists.
Background AskOnTerminal(const Sandbox& box, const std::string& line, const std::string& answer) {
  return box.Launch({"sh", "-c",
                     absl::StrCat("{ ", box.UntilFile(answer), "\necho y; } | script -qec 'mgmt ",
                                  line, "' /dev/null")});
}

bool HasAsked(const Background& command) {
  return Eventually([&] { return absl::StrContains(command.Output(), "[y/N]"); });
}

TEST_CASE(
    "A job that has just begun or is suspended spares its node, and no other ends unconfirmed",
    "[actions]") {
  const Sandbox box({.cluster = SiteText()});
  if (!box.has_namespaces()) {
    WARN("skipped: permanent nodes need namespaces");
    return;
  }
  Do(box, "clusters create --cluster c --count 2 --instancetype plain");
  const std::string file =
      box.Write("one.yaml", "clusters: [{name: c, instance_type: plain, size: 1}]");
  const auto victim = [&]() -> std::string {
    return Query(box, "plan -f " + file).at("changes").at(0).at("ended_nodes").at(0);
  };
  const std::string first = victim();
  Background applying = AskOnTerminal(box, "apply --prune -f " + file, "yes");
  Background resizing = AskOnTerminal(box, "clusters resize --count 1", "yes");
  REQUIRE((HasAsked(applying) && HasAsked(resizing)));

  const std::string job = box.Sbatch({"--nodelist=" + first}, box.UntilFile("go"));
  box.AwaitJob(job, "RUNNING");
  const std::string second = victim();
  CHECK(second != first);
  box.Write("yes");
  for (Background* command : {&applying, &resizing}) {
    CHECK(command->Wait() == 1);
    CHECK_CONTAINS(command->Output(), second + " would end unconfirmed");
  }
  CHECK(Query(box, "export").at("clusters").at(0).at("size") == 2);

  box.Run({"scontrol", "suspend", job});
  CheckRefused(box, "nodes terminate --nodes " + first, "jobs run on " + first);
  CHECK(victim() == second);
  CHECK(AskOnTerminal(box, "clusters resize --count 1", "yes").Wait() == 0);
  CHECK(Column(NodesOf(box, "c"), "hostname") == Words{first});
}

TEST_CASE("A node that is added during the question stops the deletion of its cluster",
          "[clusters]") {
  const Sandbox box({.cluster = SiteText(), .flags = {"--no-slurm"}});
  Do(box, "clusters create --cluster c --count 1 --instancetype plain --names a");
  Background deleting = AskOnTerminal(box, "clusters delete", "yes");
  REQUIRE(HasAsked(deleting));
  Do(box, "clusters add node --count 1 --names b");
  box.Write("yes");
  CHECK(deleting.Wait() == 1);
  CHECK_CONTAINS(deleting.Output(), "b would end unconfirmed");
  CHECK(Query(box, "clusters get c").at("ready") == 2);
}

TEST_CASE("A rack that is not full gives way before a full one loses nodes", "[clusters]") {
  const Sandbox box({.cluster = SiteText(), .flags = {"--no-slurm", "--fabrics=2"}});
  const Words ids = Column(Query(box, "fabrics list"), "id");
  Do(box, "clusters create --cluster g --instancetype gb --count 1 --memorycluster a --fabric " +
              ids.at(0));
  Do(box,
     "clusters add memory-fabric --cluster g --count 3 --memorycluster b --fabric " + ids.at(1));
  Do(box, "pause");
  Do(box, "clusters resize --memorycluster a --count 3 --no-wait");
  const Json change = Query(box, "clusters resize --count 4 --no-wait").at("changes").at(0);
  CHECK(change.at("ended_nodes") == Json::array());
  const Json racks = Query(box, "export").at("clusters").at(0).at("racks");
  CHECK(racks.at(0).at("size") == 1);
  CHECK(racks.at(1).at("size") == 3);
}

}  // namespace
}  // namespace mgmt::testing::permanent
