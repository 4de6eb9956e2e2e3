#include "tests/providers/slurm/changes/declared_slurm.h"

#include <google/protobuf/text_format.h>

#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "base/process.h"

namespace mgmt::slurm {

DeclaredSlurm::DeclaredSlurm(bool is_whole, const std::string& site_lines)
    : PrivateSlurm(site_lines),
      whole(is_whole),
      first_conf_(Read("slurm.conf")),
      engine_({.dir = dir / "agent",
               .root_dir = dir / "root",
               .service_command = {"true"},
               .is_controller = true}) {
  first_conf_.erase(first_conf_.rfind("Include "));
  run_steps =
      [this](
          const std::vector<v1::HostStep>& steps) -> absl::StatusOr<std::vector<v1::StepReport>> {
    ++agent_calls;
    for (const v1::HostStep& step : steps) {
      for (const v1::HostAction& action : step.actions()) {
        if (action.file().path().starts_with(dir / "")) continue;
        return absl::UnknownError("the step " + step.name() + " would leave the test's folder");
      }
    }
    const v1::TaskResult result = engine_.RunSteps({steps.begin(), steps.end()});
    if (!result.error().empty()) return absl::UnknownError(result.error());
    return std::vector(result.steps().begin(), result.steps().end());
  };
}

SlurmModel DeclaredSlurm::Model(const std::string& section) const {
  v1::Site site;
  if (!section.empty()) {
    INFO(section);
    REQUIRE(google::protobuf::TextFormat::ParseFromString(
        absl::StrReplaceAll(section, {{"$DIR", dir.path().string()}}), site.mutable_slurm()));
  }
  if (whole) {
    site.mutable_slurm()->set_manage_slurm_conf(true);
    site.mutable_slurm()->set_slurm_conf_source("/first.conf");
    v1::Site::Source& source = *site.add_sources();
    source.set_section("slurm");
    source.set_path("/first.conf");
    source.set_content(first_conf_);
  }
  SlurmModel model = queues;
  model.site = site.SerializeAsString();
  return model;
}

SlurmConfigured DeclaredSlurm::Plan(const std::string& section) {
  return Do(ConfigureSlurm{.model = Model(section), .read_only = true});
}

SlurmConfigured DeclaredSlurm::Apply(const std::string& section) {
  INFO(section);
  const std::string before = AllFiles();
  const SlurmConfigured plan = Plan(section);
  CHECK(AllFiles() == before);
  const int old_restarts = restarts;
  SlurmConfigured done = Do(ConfigureSlurm{.model = Model(section)});
  CHECK(done.action == plan.action);
  CHECK(restarts - old_restarts == (done.action == SlurmAction::kRestart ? 1 : 0));
  CHECK(done.site == Model(section).site);
  const int calls = agent_calls;
  CHECK(Configure(Model(section)) == SlurmAction::kNone);
  CHECK(agent_calls == calls);
  done.diffs = plan.diffs;
  done.notes = plan.notes;
  return done;
}

std::string DeclaredSlurm::Refusal(const std::string& section) {
  INFO(section);
  const std::string before = AllFiles();
  const int old_restarts = restarts;
  const size_t loads = Loads();
  std::string message;
  for (const bool read_only : {true, false}) {
    const Failure failure = Refused(ConfigureSlurm{Model(section), read_only});
    INFO(failure.message);
    CHECK(failure.kind == Failure::Kind::kInvalid);
    CHECK((read_only || failure.message == message));
    message = failure.message;
  }
  CHECK(AllFiles() == before);
  CHECK(restarts == old_restarts);
  CHECK(Loads() == loads);
  return message;
}

std::string DeclaredSlurm::Show(const std::vector<std::string>& what) const {
  Command command{.argv = {"scontrol", "--all", "show"},
                  .env = {{"SLURM_CONF", dir / "slurm.conf"}}};
  command.argv.insert(command.argv.end(), what.begin(), what.end());
  const Output output = testing::Must(Run(command));
  return output.out + output.err;
}

size_t DeclaredSlurm::Loads() const {
  const std::vector<std::string> parts = absl::StrSplit(Log(), "backup_controller not specified");
  REQUIRE(parts.size() > 1);
  return parts.size() - 1;
}

std::string DeclaredSlurm::AllFiles() const {
  std::set<std::string> names = {"mgmt/mgmt.conf", "mgmt/gres.conf"};
  for (const auto& entry : std::filesystem::directory_iterator(dir.path())) {
    const std::string extension = entry.path().extension();
    if (extension == ".conf" || extension == ".lua") names.insert(entry.path().filename());
  }
  std::string text;
  for (const std::string& name : names) absl::StrAppend(&text, "== ", name, "\n", Read(name));
  return text;
}

uint32_t DeclaredSlurm::StartJob(const std::string& partition) {
  const uint32_t id = Submit(
      "echo >began-$SLURM_JOB_ID; until [ -e go ]; do sleep 0.1; done; echo >done-$SLURM_JOB_ID",
      {"--partition=" + partition, "--no-requeue"});
  const bool began =
      testing::Eventually([&] { return Has(absl::StrCat("began-", id)); }, kSlowestStart);
  INFO(Log());
  REQUIRE(began);
  return id;
}

bool DeclaredSlurm::Finishes(uint32_t job) {
  testing::Must(WriteFile(dir / "go", ""));
  return testing::Eventually([&] { return !Job(job); }, kSlowestStart) &&
         Has(absl::StrCat("done-", job)) &&
         absl::StrContains(Show({"job", absl::StrCat(job)}), "JobState=COMPLETED");
}

std::string KeptCopy(const std::string& line) {
  return testing::Must(ReadFile(line.substr(line.rfind(' ') + 1)));
}

}  // namespace mgmt::slurm
