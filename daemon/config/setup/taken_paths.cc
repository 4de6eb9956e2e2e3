// Files that something other than `setup` writes.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "daemon/config/setup/kinds.h"
#include "daemon/config/setup/steps.h"
#include "providers/slurm/site/render.h"

namespace mgmt::config {

std::string WhyPathIsTaken(const std::string& path, const v1::Site& site) {
  const auto is_among = [&](std::initializer_list<absl::string_view> patterns) {
    for (absl::string_view pattern : patterns) {
      const bool open = absl::ConsumeSuffix(&pattern, "*");
      if (open ? absl::StartsWith(path, pattern) : path == pattern) return true;
    }
    return false;
  };
  if (is_among({"/proc/*", "/sys/*", "/dev/*"})) return "is the kernel's; write it from a script";
  if (is_among({"/etc/passwd", "/etc/group", "/etc/shadow", "/etc/gshadow"})) {
    return "is written by the system, and by the sections `users` and `groups`";
  }
  const std::string name = path.substr(path.rfind('/') + 1);
  if (is_among({"/etc/hosts", "/etc/mgmt/*", "/etc/slurm/mgmt/*", "/usr/local/bin/mgmt",
                "/var/lib/mgmt*", "/run/mgmt*", "/run/slurm/conf*", kOmniaInventory})) {
    return "is written by mgmt itself";
  }
  if (is_among({"/etc/*"}) && (name.starts_with("mgmt") || absl::StrContains(name, "-mgmt"))) {
    return "has a name like those of mgmt's own files; choose another";
  }
  const bool of_slurm = name != "nhc.conf" && (name.ends_with(".conf") || name.ends_with(".yaml") ||
                                               name.ends_with(".lua") || name == "jwt.key");
  if ((of_slurm && path == "/etc/slurm/" + name) || path == "/etc/munge/munge.key") {
    return "is one of Slurm's files; declare it in the section `slurm`";
  }
  const v1::SlurmSpec& spec = site.slurm();
  const auto is_this = [&](const slurm::DeclaredFile& script) { return script.path == path; };
  if (std::ranges::any_of(slurm::RenderSlurmScripts(site), is_this) ||
      (spec.ByteSizeLong() > 0 && is_among({"/etc/profile.d/slurm.*"})) ||
      (spec.manage_logrotate() && is_among({"/etc/logrotate.d/slurm*"})) ||
      (spec.slurmrestd() && path == "/etc/systemd/system/slurmrestd.service")) {
    return "is written by the section `slurm`";
  }
  const v1::AccessSpec& access = site.access();
  if ((access.has_ldap() && path == "/etc/sssd/sssd.conf") ||
      (!access.ldap().ssh_key_attribute().empty() && path == "/etc/ssh/sshd_config") ||
      (access.pam_slurm_adopt() && path == "/etc/pam.d/sshd")) {
    return "is written by the section `access`";
  }
  return "";
}

}  // namespace mgmt::config
