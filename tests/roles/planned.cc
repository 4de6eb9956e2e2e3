#include "tests/roles/planned.h"

#include "absl/strings/str_replace.h"
#include "base/status.h"
#include "daemon/config/cluster_file.h"
#include "proto/sources.h"
#include "providers/slurm/roles/node_plan.h"

namespace mgmt::testing::roles {

absl::StatusOr<v1::Site> ReadSlurm(const std::string& keys) {
  if (keys.empty()) return v1::Site();
  const std::string text = "slurm:\n  " + absl::StrReplaceAll(keys, {{"\n", "\n  "}}) + "\n";
  ASSIGN_OR_RETURN(config::Declared file, config::ReadClusterFile("site.yaml", text, {}));
  return file.site;
}

Controller::Controller() {
  facts.settings.set_conf(dir / "slurm.conf");
  facts.conf = [this](const std::string& key) { return conf.contains(key) ? conf.at(key) : ""; };
  facts.running_version = "23.02.7";
  facts.read_secret = ReadSecret;
}

std::string Controller::File(const std::string& name, const std::string& content) const {
  Must(MakeDirectories((dir.path() / name).parent_path()));
  Must(WriteFile(dir / name, content, 0700));
  return dir / name;
}

absl::StatusOr<slurm::ControllerSteps> Controller::Steps(const std::string& keys,
                                                         const std::string& running_keys) const {
  return slurm::StepsForController(Must(ReadSlurm(keys)), Must(ReadSlurm(running_keys)), facts);
}

v1::HostPlan Controller::Node(const std::string& keys, bool login) const {
  return slurm::NodePlan(Must(ReadSlurm(keys)), facts.settings, login,
                         {.conf = facts.conf,
                          .uid = [](const std::string&) { return "401"; },
                          .gid = [](const std::string&) { return "402"; },
                          .version = [this] { return facts.running_version; }});
}

Settings FilesOf(const v1::HostStep& step) {
  Settings files;
  for (const v1::HostAction& action : step.actions()) {
    if (action.has_file()) files[action.file().path()] = action.file().content();
  }
  return files;
}

const v1::HostAction::Script& LastScriptOf(const v1::HostStep& step) {
  const v1::HostAction::Script* script = nullptr;
  for (const v1::HostAction& action : step.actions()) {
    if (action.has_script()) script = &action.script();
  }
  REQUIRE(script != nullptr);
  return *script;
}

Settings VariablesOf(const v1::HostStep& step) {
  Settings variables;
  for (const std::string& variable : LastScriptOf(step).environment()) {
    const size_t sign = variable.find('=');
    variables[variable.substr(0, sign)] = variable.substr(sign + 1);
  }
  return variables;
}

}  // namespace mgmt::testing::roles
