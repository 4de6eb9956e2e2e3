#include <unistd.h>

#include "agent/folder.h"
#include "tests/agent/steps_rig.h"

namespace mgmt::agent {
namespace {

v1::HostAction BlockAction(const std::string& path, const std::string& name,
                           const std::string& lines) {
  v1::HostAction action = FileAction(path, lines);
  action.mutable_file()->set_block(name);
  return action;
}

TEST_CASE("A hand edit is kept aside, reported and overwritten") {
  StepsRig rig;
  rig.options.watch_interval = absl::Milliseconds(20);
  const std::string path = rig.dir / "conf.d/ours";
  const v1::HostAction notify = ScriptAction("printf x >>" + rig.dir / "trace", true);
  rig.Give({Live(StepOf("f", {FileAction(path, "ours"), notify}))});
  CHECK(rig.Await("f:DONE").steps(0).kept_aside().empty());
  CHECK(ModeOf(path) == 0644);

  Must(WriteFile(path, "theirs"));
  REQUIRE(Eventually([&] { return rig.report().steps(0).kept_aside_size() == 1; }));
  const std::string copy = rig.report().steps(0).kept_aside(0);
  CHECK(ContentOf(copy) == "theirs");
  CHECK(ModeOf(copy) == 0600);
  CHECK(ContentOf(path) == "ours");
  CHECK(FolderEntries(rig.dir / "conf.d").size() == 1);
  CHECK(rig.trace() == "xx");

  std::filesystem::remove(path);
  CHECK(Eventually([&] { return ContentOf(path) == "ours"; }));
}

TEST_CASE("An edit is also found before a write, by a later agent") {
  StepsRig rig;
  rig.Give({Live(StepOf("f", {FileAction(rig.dir / "f", "1")}))});
  rig.Await("f:DONE");
  rig.StopEngine();
  Must(WriteFile(rig.dir / "f", "edited"));
  rig.Give({Live(StepOf("f", {FileAction(rig.dir / "f", "2")}))});
  CHECK(ContentOf(rig.Await("f:DONE").steps(0).kept_aside().at(0)) == "edited");
}

TEST_CASE("Files that a live step no longer has are as they were before") {
  StepsRig rig;
  const TempDir& dir = rig.dir;
  Must(WriteFile(dir / "replaced", "site's", 0640));
  Must(WriteFile(dir / "same", "ours"));
  Must(WriteFile(dir / "removed", "stock"));
  Must(WriteFile(dir / "target", "untouched"));
  std::filesystem::create_symlink("target", dir / "link");
  v1::HostAction removal = FileAction(dir / "removed", "");
  removal.mutable_file()->set_absent(true);
  v1::HostAction link = FileAction(dir / "our-link", "");
  link.mutable_file()->set_link("same");
  std::vector actions = {removal, link};
  for (const char* name : {"replaced", "same", "made", "link"}) {
    actions.push_back(FileAction(dir / name, "ours"));
  }
  rig.Give({Live(StepOf("f", actions))});
  rig.Await("f:DONE");
  CHECK(ContentOf(dir / "removed") == "missing");
  CHECK(ContentOf(dir / "our-link") == "ours");
  CHECK(ContentOf(dir / "link") == "ours");
  CHECK(ContentOf(dir / "target") == "untouched");

  rig.StopEngine();
  SECTION("when the step goes") {
    rig.Give({});
    rig.Await("");
  }
  SECTION("when it stays, for which that is a change") {
    rig.Give({Live(StepOf("f", {ScriptAction("printf x >" + dir / "trace", true)}))});
    rig.Await("f:DONE");
    CHECK(rig.trace() == "x");
  }
  CHECK(ContentOf(dir / "replaced") == "site's");
  CHECK(ModeOf(dir / "replaced") == 0640);
  CHECK(ContentOf(dir / "same") == "ours");
  CHECK(ContentOf(dir / "removed") == "stock");
  CHECK(ContentOf(dir / "made") == "missing");
  CHECK(!std::filesystem::is_symlink(dir / "our-link"));
  CHECK(std::filesystem::read_symlink(dir / "link") == "target");
}

TEST_CASE("A file that moves to another step is not touched, and keeps its original") {
  StepsRig rig;
  const std::string path = rig.dir / "f";
  Must(WriteFile(path, "site's"));
  const v1::HostStep first = Live(StepOf("a", {FileAction(path, "ours")}));
  rig.Give({first});
  rig.Await("a:DONE");
  rig.Give({Live(StepOf("a", {})), Live(StepOf("b", {FileAction(path, "ours")}))});
  CHECK(!rig.Await("a:DONE b:DONE").steps(1).changed());
  rig.Give({first, Live(StepOf("c", {FileAction(path, "later")}))});
  rig.Await("a:DONE c:DONE");
  CHECK(ContentOf(path) == "later");
  rig.Give({first});
  rig.Await("a:DONE");
  CHECK(ContentOf(path) == "ours");
  rig.Give({});
  rig.Await("");
  CHECK(ContentOf(path) == "site's");
  rig.Give({first});
  rig.Await("a:DONE");
  CHECK(ContentOf(path) == "ours");
}

TEST_CASE("A script that was moved or removed stays until slurm.conf no longer names it") {
  StepsRig rig;
  const TempDir& dir = rig.dir;
  rig.options.slurm_conf = dir / "slurm.conf";
  Must(WriteFile(dir / "slurm.conf", "Prolog=" + dir / "moved\nEpilog=" + dir / "removed\n"));
  rig.Give({Live(StepOf("a", {FileAction(dir / "moved", "1"), FileAction(dir / "unnamed", "2")})),
            Live(StepOf("b", {FileAction(dir / "removed", "3")}))});
  rig.Await("a:DONE b:DONE");
  rig.Give({Live(StepOf("a", {FileAction(dir / "new", "1")}))});
  rig.Await("a:DONE");
  CHECK(ContentOf(dir / "unnamed") == "missing");
  CHECK(ContentOf(dir / "moved") == "1");
  CHECK(ContentOf(dir / "removed") == "3");

  Must(WriteFile(dir / "slurm.conf", "Prolog=" + dir / "new\n"));
  for (const char* name : {"moved", "removed"}) {
    CHECK(Eventually([&] { return ContentOf(dir / name) == "missing"; }));
  }
  CHECK(ContentOf(dir / "new") == "1");
}

TEST_CASE("A task's live step shows what it replaces, and takes back what it no longer has") {
  StepsRig rig;
  const std::string path = rig.dir / "cgroup.conf";
  Must(WriteFile(path, "site's"));
  const v1::HostStep step = Live(StepOf("files", {FileAction(path, "ours")}));
  CHECK(ContentOf(rig.RunTask({step}).steps(0).kept_aside().at(0)) == "site's");
  const v1::StepReport again = rig.RunTask({step}).steps(0);
  CHECK(!again.changed());
  CHECK(again.kept_aside().empty());
  rig.Give({});
  rig.Await("");
  rig.RunTask({Live(StepOf("another", {}))});
  CHECK(ContentOf(path) == "ours");
  rig.RunTask({Live(StepOf("files", {}))});
  CHECK(ContentOf(path) == "site's");
}

TEST_CASE("A block leaves the file's other lines, its mode and the link to it") {
  StepsRig rig;
  const std::string path = rig.dir / "link";
  Must(WriteFile(rig.dir / "sshd_config", "Port 22", 0600));
  std::filesystem::create_symlink("sshd_config", path);
  v1::HostAction first = BlockAction(path, "a", "A");
  first.mutable_file()->set_block_first(true);
  rig.Give({Live(StepOf(
      "s", {first, BlockAction(path, "b", "B\n"), BlockAction(rig.dir / "made", "c", "C")}))});
  rig.Await("s:DONE");
  const std::string text = ContentOf(rig.dir / "sshd_config");
  CHECK(text ==
        "# BEGIN mgmt a: this block is overwritten\nA\n# END mgmt a\nPort 22\n"
        "# BEGIN mgmt b: this block is overwritten\nB\n# END mgmt b\n");
  CHECK(ModeOf(path) == 0600);
  CHECK_CONTAINS(rig.Do(BlockAction(path, "d", "x\n# END mgmt d")).error(), "would end early");

  Must(WriteFile(rig.dir / "sshd_config", text + "Theirs\n"));
  rig.Give({Live(StepOf("s", {}))});
  CHECK(rig.Await("s:DONE").steps(0).kept_aside().empty());
  CHECK(ContentOf(path) == "Port 22\nTheirs\n");
  CHECK(ContentOf(rig.dir / "made") == "missing");
}

TEST_CASE("A file that its validator refuses stays as it was") {
  StepsRig rig;
  const std::string path = rig.dir / "etc/sudoers";
  v1::HostAction action = FileAction(path, "good");
  for (const char* word : {"grep", "-q", "good"}) action.mutable_file()->add_validate(word);
  CHECK(rig.Do(action).changed());
  action.mutable_file()->set_content("bad");
  CHECK_CONTAINS(rig.Do(action).error(), "sudoers stays as it was: grep exited with 1");
  CHECK(ContentOf(path) == "good");
  CHECK(FolderEntries(rig.dir / "etc").size() == 1);

  CHECK_CONTAINS(rig.Do(FileAction(rig.dir / "etc", "")).error(), "is a folder");
  CHECK_CONTAINS(rig.Do(FileAction("relative", "")).error(), "not an absolute path");
  action.mutable_file()->set_owner("no-such-user");
  CHECK_CONTAINS(rig.Do(action).error(), "the host has no user no-such-user");
}

TEST_CASE("What runs on a change is owed until it succeeds, and follows only earlier files") {
  StepsRig rig;
  Must(WriteFile(rig.dir / "systemctl",
                 "cd " + rig.dir.path().string() + "; echo \"$@\" >>trace; test -e up\n"));
  rig.options.service_command = {"sh", rig.dir / "systemctl", "--now"};
  const auto restart = [](const std::string& name) {
    v1::HostAction action;
    action.mutable_service()->set_name(name);
    action.mutable_service()->set_verb("restart");
    action.set_on_change(true);
    return action;
  };
  const v1::HostStep step =
      Live(StepOf("s", {restart("early"), FileAction(rig.dir / "f", "1"), restart("late")}));
  CHECK(rig.RunTask({step}).error() == "step s: restart of late exited with 1");
  rig.StopEngine();
  Must(WriteFile(rig.dir / "up", ""));
  CHECK(rig.RunTask({step}).error().empty());
  CHECK(rig.RunTask({step}).error().empty());
  CHECK(rig.trace() == "--now restart late\n--now restart late\n");
}

TEST_CASE("A folder that exists keeps what its action does not give") {
  StepsRig rig;
  const std::string path = rig.dir / "a/b";
  v1::HostAction action;
  action.mutable_folder()->set_path(path);
  action.mutable_folder()->set_mode(01777);
  CHECK(rig.Do(action).changed());
  CHECK(ModeOf(rig.dir / "a") == 0755);
  action.mutable_folder()->clear_mode();
  CHECK(!rig.Do(action).changed());
  CHECK(ModeOf(path) == 01777);
}

}  // namespace
}  // namespace mgmt::agent
