#include "agent/background.h"
#include "agent/folder.h"
#include "tests/agent/steps_rig.h"

namespace mgmt::agent {
namespace {

TEST_CASE("A script gets its arguments, a clean environment, and the program of its first line") {
  StepsRig rig;
  rig.options.slurm_conf = rig.dir / "slurm.conf";
  Must(WriteFile(rig.options.slurm_conf, ""));
  Must(rig.engine().AwaitReady("n-7"));
  v1::HostAction action =
      ScriptAction("#!/usr/bin/env  bash \nfalse\necho \"${BASH:+bash} [$1] $PWD\"; env");
  action.mutable_script()->add_arguments("a $b");
  action.mutable_script()->add_environment("OWN=x=y");
  action.mutable_script()->add_environment("EMPTY=");
  CHECK(rig.RunTask({StepOf("s", {action})}).error().empty());
  const std::string output = rig.OutputOf("s");
  for (const char* line : {"bash [a $b] /", "OWN=x=y", "EMPTY=", "MGMT_NODE=n-7", "MGMT_STEP=s"}) {
    CHECK_CONTAINS(output, absl::StrCat("\n", line, "\n"));
  }
  CHECK_CONTAINS(output, "SLURM_CONF=" + rig.options.slurm_conf);
  // The note, the first line, eight of the agent's, two of its own and three of bash's.
  CHECK(std::ranges::count(output, '\n') == 15);
  CHECK(ModeOf(rig.dir / "agent/steps/task/s.log") == 0600);
  CHECK(FolderEntries(rig.dir / "agent/steps-run").empty());
}

TEST_CASE("A step's time limit ends its process group") {
  StepsRig rig;
  v1::HostStep step = rig.Traced("s", "sleep 300 & echo $! >pid; wait");
  step.set_timeout_seconds(1);
  CHECK_CONTAINS(rig.RunTask({step}).error(), "it did not finish within 1 s");
  const pid_t pid = std::stoi("0" + ReadFile(rig.dir / "pid").value_or(""));
  CHECK(Eventually([&] { return BirthOf(pid).empty(); }));
}

TEST_CASE("A script may leave a daemon that goes on printing") {
  StepsRig rig;
  const std::string daemon = "(" + AwaitFile("go") + "echo late; touch survived) &";
  CHECK(rig.RunTask({rig.Traced("s", daemon)}).error().empty());
  rig.StopEngine();
  Must(WriteFile(rig.dir / "go", ""));
  CHECK(Eventually([&] { return std::filesystem::exists(rig.dir / "survived"); }));
}

TEST_CASE("Only the end of a long output is kept") {
  StepsRig rig;
  const v1::TaskResult result = rig.RunTask({rig.Traced("s", "seq 300000; false")});
  CHECK(result.error() == "step s: the script exited with 1: 300000");
  CHECK(result.steps(0).output().size() == 4096);
  const std::string kept = rig.OutputOf("s");
  CHECK(kept.starts_with("[earlier output is left out]"));
  CHECK(kept.size() <= 512 << 10);
  CHECK(rig.engine().ReadOutput("s", 7).out() == "300000\n");
}

TEST_CASE("A secret is blanked however the output is cut, and also by the line") {
  v1::HostStep step;
  for (const char* secret : {"abcabd\n", "bdxy", "first line\nsecond line"}) {
    step.add_secrets(secret);
  }
  const std::string text = "1 abcabcabdxy 2 second line 3 first line\\nsecond line 4 abc";
  for (size_t size = 1; size <= text.size(); ++size) {
    steps::Blanker blanker(step);
    std::string shown;
    for (size_t at = 0; at < text.size(); at += size) {
      shown += blanker.Feed(text.substr(at, size), false);
    }
    CHECK(shown + blanker.Feed("", true) == "1 abc[secret] 2 [secret] 3 [secret] 4 abc");
  }
}

TEST_CASE("Ansible runs a playbook with its files and variables, and its failure is told") {
  StepsRig rig;
  v1::HostAction action;
  v1::HostAction::Playbook& playbook = *action.mutable_playbook();
  *playbook.add_files() = FileAction("play/files/note", "from a file").file();
  *playbook.add_files() = FileAction("play/site.yml", R"(
- hosts: all
  gather_facts: false
  tasks:
    - raw: "echo {{ lookup('file', 'note') }} {{ password }} >{{ out }}"
    - fail: {msg: "refused {{ password }}"}
)")
                              .file();
  playbook.set_path("play/site.yml");
  playbook.set_variables(absl::StrCat(R"({"password": "hunter2", "out": ")", rig.dir / "out",
                                      R"(", "ansible_remote_tmp": ")", rig.dir / "tmp", "\"}"));
  *playbook.add_files() =
      FileAction("play/ansible.cfg", "[defaults]\nhome = " + rig.dir / "ansible").file();
  v1::HostStep step = StepOf("s", {action});
  step.add_secrets("hunter2");
  const std::string error = rig.RunTask({step}).error();
  CHECK_CONTAINS(error, "ansible-playbook exited with 2: fatal: [localhost]");
  CHECK_CONTAINS(error, "refused [secret]");
  CHECK(ContentOf(rig.dir / "out") == "from a file hunter2\n");

  playbook.mutable_files(0)->set_path("../outside");
  CHECK_CONTAINS(rig.Do(action).error(), "not a path within a playbook");
}

}  // namespace
}  // namespace mgmt::agent
