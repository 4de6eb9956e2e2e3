#include "providers/slurm/roles/actions.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "providers/slurm/roles/scripts.h"

namespace mgmt::slurm::roles {

bool Target::Has(absl::string_view role) const {
  return std::ranges::count(roles, std::string(role)) > 0;
}

v1::HostStep& AddStep(Steps& steps, const std::string& name) {
  steps.emplace_back().set_name(name);
  return steps.back();
}

v1::HostStep& AddLiveStep(Steps& steps, const std::string& name) {
  AddStep(steps, name).set_live(true);
  return steps.back();
}

v1::HostAction::File& AddFile(v1::HostStep& step, const std::string& path,
                              const std::string& content, uint32_t mode) {
  v1::HostAction::File& file = *step.add_actions()->mutable_file();
  file.set_path(path);
  file.set_content(content);
  file.set_mode(mode);
  return file;
}

v1::HostAction::Packages& AddPackages(v1::HostStep& step) {
  return *step.add_actions()->mutable_packages();
}

void AddService(v1::HostStep& step, const std::string& verb, const std::string& name) {
  v1::HostAction::Service& service = *step.add_actions()->mutable_service();
  service.set_verb(verb);
  service.set_name(name);
}

void AddServiceOnChange(v1::HostStep& step, const std::string& verb, const std::string& name) {
  AddService(step, verb, name);
  step.mutable_actions()->rbegin()->set_on_change(true);
}

void AddScript(v1::HostStep& step, absl::string_view script, const Variables& variables,
               const std::vector<std::string>& arguments) {
  v1::HostAction::Script& action = *step.add_actions()->mutable_script();
  action.set_content(absl::StrCat(kScriptStart, script));
  action.add_environment(absl::StrCat("STATE_DIR=", kHostStateDir));
  for (const auto& [name, value] : variables) {
    action.add_environment(absl::StrCat(name, "=", value));
  }
  action.mutable_arguments()->Add(arguments.begin(), arguments.end());
}

}  // namespace mgmt::slurm::roles
