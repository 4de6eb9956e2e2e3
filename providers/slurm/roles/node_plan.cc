#include "providers/slurm/roles/node_plan.h"

#include <grp.h>
#include <pwd.h>

#include <optional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/roles/host_steps.h"
#include "providers/slurm/roles/install.h"
#include "providers/slurm/roles/services.h"
#include "providers/slurm/roles/versions.h"

namespace mgmt::slurm {
namespace roles {
namespace {

template <typename Entry, typename Id>
std::string IdOf(const std::string& name, Id Entry::* id,
                 int (*look_up)(const char*, Entry*, char*, size_t, Entry**)) {
  Entry entry{};
  Entry* found = nullptr;
  std::vector<char> buffer(1 << 16);
  look_up(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
  return found == nullptr ? "" : absl::StrCat(entry.*id);
}

void AddSpoolStep(const Target& target, Steps& steps) {
  const v1::SlurmSpec& spec = target.spec();
  if (spec.slurmd_user_group().empty()) return;
  const std::string path = Or(target.conf("SlurmdSpoolDir"), "/var/spool/slurmd");
  if (path.find('%') != std::string::npos) return;
  v1::HostAction::Folder& folder =
      *AddLiveStep(steps, "slurm-spool").add_actions()->mutable_folder();
  folder.set_path(path);
  folder.set_owner(Or(target.conf("SlurmdUser"), "root"));
  folder.set_group(spec.slurmd_user_group());
}

Steps NodeSteps(const Target& target, const ControllerLookups& controller) {
  const v1::SlurmSpec& spec = target.spec();
  Steps steps;
  if (ManagesUser(spec)) {
    const std::string user = UserName(target);
    AddUserStep(target, controller.uid(user), controller.gid(Or(spec.slurm_user_group(), user)),
                steps);
  }
  // The agent brings the key and starts munged.
  if (spec.manage_munge()) AddPackages(AddLiveStep(steps, "munge")).add_names("munge");
  if (MethodOf(spec) != Method::kNone) {
    const std::string declared = DeclaredVersion(spec);
    AddInstallStep(target, declared.empty() ? controller.version() : declared, steps);
  }
  AddSpankStep(target, steps);
  if (target.Has("slurmd")) {
    AddSpoolStep(target, steps);
    AddScriptsStep(target, steps);
  }
  AddSystemSteps(target, steps);
  return steps;
}

}  // namespace
}  // namespace roles

v1::HostPlan NodePlan(const v1::Site& site, const v1::SlurmSettings& settings, bool login,
                      const ControllerLookups& controller) {
  roles::Target target{
      .site = site, .settings = settings, .roles = {"client"}, .conf = controller.conf};
  if (!login) target.roles.emplace_back("slurmd");
  v1::HostPlan plan;
  for (v1::HostStep& step : roles::NodeSteps(target, controller)) {
    *plan.add_steps() = std::move(step);
  }
  const v1::SlurmSpec& spec = site.slurm();
  for (const std::string& folder : roles::OwnBinDirs(spec)) plan.add_slurm_bin_dirs(folder);
  if (login) return plan;
  for (const auto word : absl::StrSplit(spec.slurmd_options(), ' ', absl::SkipEmpty())) {
    plan.add_slurmd_options(std::string(word));
  }
  for (const std::string& limit : roles::LimitLines(spec.slurmd_service_limits())) {
    plan.add_slurmd_limits(limit);
  }
  return plan;
}

v1::HostPlan NodePlan(const v1::Site& site, const v1::SlurmSettings& settings, bool login) {
  std::optional<SiteConf> conf;
  const ControllerLookups here{
      .conf =
          [&](const std::string& key) {
            if (!conf) conf = ReadSiteConf(settings.conf(), "").value_or(SiteConf());
            return conf->Value(absl::AsciiStrToLower(key));
          },
      .uid = [](const std::string& user) { return roles::IdOf(user, &passwd::pw_uid, getpwnam_r); },
      .gid = [](const std::string& name) { return roles::IdOf(name, &group::gr_gid, getgrnam_r); },
      .version =
          [] {
            const std::string line = ReadFile(kRunningVersionFile).value_or("");
            return line.substr(0, line.find_first_not_of("0123456789."));
          }};
  return NodePlan(site, settings, login, here);
}

}  // namespace mgmt::slurm
