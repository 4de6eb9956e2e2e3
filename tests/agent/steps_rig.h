// The engine of steps without a daemon, on a scratch folder, and short ways to write steps.
#pragma once

#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/steps/engine.h"
#include "base/files.h"
#include "tests/support/testing.h"

namespace mgmt::agent {

using testing::Eventually;
using testing::Must;
using testing::TempDir;

inline v1::HostAction ScriptAction(const std::string& content, bool on_change = false) {
  v1::HostAction action;
  action.mutable_script()->set_content(content);
  action.set_on_change(on_change);
  return action;
}

inline v1::HostAction FileAction(const std::string& path, const std::string& content) {
  v1::HostAction action;
  action.mutable_file()->set_path(path);
  action.mutable_file()->set_content(content);
  return action;
}

inline v1::HostStep StepOf(const std::string& name, const std::vector<v1::HostAction>& actions) {
  v1::HostStep step;
  step.set_name(name);
  step.mutable_actions()->Add(actions.begin(), actions.end());
  return step;
}

inline v1::HostStep Live(v1::HostStep step) {
  step.set_live(true);
  return step;
}

inline v1::HostStep EveryBoot(v1::HostStep step) {
  step.set_every_boot(true);
  return step;
}

// As in "a:DONE b:DRIFT".
inline std::string StatesOf(const v1::HostReport& report) {
  return absl::StrJoin(report.steps(), " ", [](std::string* out, const v1::StepReport& step) {
    absl::StrAppend(out, step.name(), ":", v1::StepReport::State_Name(step.state()));
  });
}

inline std::string ContentOf(const std::string& path) { return ReadFile(path).value_or("missing"); }

inline int ModeOf(const std::string& path) {
  return static_cast<int>(std::filesystem::status(path).permissions());
}

// A step that adds its name to the file "trace", and then runs `more`.
inline v1::HostStep TracedStep(const TempDir& dir, const std::string& name,
                               const std::string& more = "") {
  return StepOf(name, {ScriptAction(absl::StrCat("printf %s \"$MGMT_STEP \" >>", dir / "trace",
                                                 "\ncd ", dir.path().string(), "\n", more))});
}

// Shell that waits for a file in the working folder, or for that folder's end.
inline std::string AwaitFile(const std::string& name) {
  return absl::StrCat("until [ -e ", name, " ] || [ ! -e trace ]; do sleep 0.02; done\n");
}

class StepsRig {
 public:
  // Of a host in service, unless `options` is changed first.
  steps::Engine& engine() {
    if (!engine_) engine_.emplace(options);
    return *engine_;
  }

  void StopEngine() { engine_.reset(); }

  void Reboot() {
    StopEngine();
    std::filesystem::remove_all(dir / "root/run");
  }

  void Give(const std::vector<v1::HostStep>& steps) {
    v1::HostPlan plan;
    plan.set_revision(std::to_string(++revision_));
    plan.mutable_steps()->Add(steps.begin(), steps.end());
    engine().TakePlan(plan);
  }

  v1::HostReport report() {
    const std::lock_guard lock(mutex_);
    return report_;
  }

  // The report of the last plan, once it has these states.
  v1::HostReport Await(const std::string& states) {
    v1::HostReport seen;
    const bool reached = Eventually([&] {
      seen = report();
      return seen.revision() == std::to_string(revision_) && StatesOf(seen) == states;
    });
    INFO("wanted " << states << ", and got " << seen.DebugString());
    REQUIRE(reached);
    return seen;
  }

  v1::TaskResult RunTask(const std::vector<v1::HostStep>& steps) {
    return engine().RunSteps({steps.begin(), steps.end()});
  }

  // Runs one action as a task's live step.
  v1::StepReport Do(const v1::HostAction& action) {
    return RunTask({Live(StepOf(absl::StrCat("do-", ++tasks_), {action}))}).steps(0);
  }

  v1::NodeTaskResult Rerun(const std::vector<std::string>& names) {
    return engine().Rerun(names, absl::Minutes(2), {});
  }

  std::string OutputOf(const std::string& name) { return engine().ReadOutput(name, 1 << 20).out(); }
  std::string trace() const { return ReadFile(dir / "trace").value_or(""); }

  v1::HostStep Traced(const std::string& name, const std::string& more = "") const {
    return TracedStep(dir, name, more);
  }

  TempDir dir;
  steps::Options options{.dir = dir / "agent",
                         .root_dir = dir / "root",
                         .service_command = {"false"},
                         .watch_interval = absl::Hours(1),
                         .report = [this](const v1::HostReport& report) {
                           const std::lock_guard lock(mutex_);
                           report_ = report;
                         }};

 private:
  std::mutex mutex_;
  v1::HostReport report_;
  int revision_ = 0;
  int tasks_ = 0;
  std::optional<steps::Engine> engine_;
};

}  // namespace mgmt::agent
