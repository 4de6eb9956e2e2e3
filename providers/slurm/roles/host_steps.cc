#include "providers/slurm/roles/host_steps.h"

#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "base/shell.h"
#include "providers/slurm/roles/install.h"
#include "providers/slurm/roles/scripts.h"
#include "providers/slurm/site/render.h"

namespace mgmt::slurm::roles {
namespace {

struct DaemonKeys {
  const char* name;
  // Null where its configuration has no such key.
  const char* log_key;
  const char* port_key;
  const char* usual_port;
};
constexpr DaemonKeys kDaemonKeys[] = {
    {"slurmctld", "SlurmctldLogFile", "SlurmctldPort", "6817"},
    {"slurmd", "SlurmdLogFile", "SlurmdPort", "6818"},
    {"slurmdbd", "LogFile", "DbdPort", "6819"},
    {"slurmrestd", nullptr, nullptr, nullptr},
};

std::string SettingOf(const Target& target, const std::string& daemon, const char* key) {
  if (key == nullptr) return "";
  return daemon == "slurmdbd" ? target.dbd_conf(key) : target.conf(key);
}

std::vector<std::string> LogFilesOf(const Target& target, const DaemonKeys& daemon) {
  std::vector<std::string> files = {SettingOf(target, daemon.name, daemon.log_key)};
  if (std::string(daemon.name) == "slurmctld") files.push_back(target.conf("SlurmSchedLogFile"));
  // The site's own slurm.conf may name anything.
  std::erase_if(files, [](const std::string& file) {
    return !file.starts_with('/') || file.starts_with("/dev/") ||
           file.find_first_of("\"'\\*?[") != std::string::npos;
  });
  return files;
}

bool UsesRsyslog(const v1::SlurmSpec& spec) { return spec.use_syslog() && spec.manage_rsyslog(); }

std::string SyslogFile(const v1::SlurmSpec& spec, const std::string& daemon) {
  return absl::StrCat(Or(spec.log_dir(), "/var/log/slurm"), "/", daemon, ".log");
}

void AddSysctlStep(const v1::SlurmSpec& spec, Steps& steps) {
  const std::string& backlog = spec.tuning_net_core_somaxconn();
  if (backlog.empty() || backlog == "false") return;
  const std::string path = "/etc/sysctl.d/90-mgmt-slurm.conf";
  v1::HostStep& step = AddLiveStep(steps, "slurm-sysctl");
  AddFile(step, path, absl::StrCat(kManagedHeader, "net.core.somaxconn = ", backlog, "\n"));
  AddScript(step, kSysctlScript, {{"FILE", path}});
}

void AddProfileStep(const Target& target, Steps& steps) {
  std::string sh;
  std::string csh;
  for (const std::string& folder : OwnBinDirs(target.spec())) {
    absl::StrAppend(&sh, "export PATH=", ShellQuoted(folder), ":\"$PATH\"\n");
    absl::StrAppend(&csh, "setenv PATH ", ShellQuoted(folder), ":\"$PATH\"\n");
  }
  const auto add = [&](const std::string& name, const std::string& value) {
    const std::string quoted = ShellQuoted(value);
    absl::StrAppend(&sh, "export ", name, "=", quoted, "\n");
    absl::StrAppend(&csh, "setenv ", name, " ", absl::StrReplaceAll(quoted, {{"!", "\\!"}}), "\n");
  };
  if (target.is_controller() && target.spec().client() && target.settings.conf() != kUsualConf) {
    add("SLURM_CONF", target.settings.conf());
  }
  for (const v1::Setting& variable : target.spec().profile_d_env_vars()) {
    add(variable.key(), absl::StrJoin(variable.value(), ","));
  }
  if (sh.empty()) return;
  v1::HostStep& step = AddLiveStep(steps, "slurm-profile");
  AddFile(step, "/etc/profile.d/slurm.sh", kManagedHeader + sh);
  AddFile(step, "/etc/profile.d/slurm.csh", kManagedHeader + csh);
}

void AddRsyslogStep(const Target& target, Steps& steps) {
  if (!UsesRsyslog(target.spec())) return;
  std::string rules;
  std::vector<std::string> files;
  for (const DaemonKeys& daemon : kDaemonKeys) {
    if (!target.Has(daemon.name)) continue;
    files.push_back(SyslogFile(target.spec(), daemon.name));
    absl::StrAppend(&rules, "if $programname == '", daemon.name,
                    "' then {\n  action(type=\"omfile\" file=\"", files.back(), "\")\n  stop\n}\n");
  }
  if (files.empty()) return;
  v1::HostStep& step = AddLiveStep(steps, "slurm-rsyslog");
  AddPackages(step).add_names("rsyslog");
  AddScript(step, kSyslogFilesScript, {}, files);
  // Before the distribution's own rules, which would log it all a second time.
  AddFile(step, "/etc/rsyslog.d/30-mgmt-slurm.conf", kManagedHeader + rules);
  AddServiceOnChange(step, "restart", "rsyslog");
}

// Empty when the daemon has no log to rotate.
std::string RotationRule(const Target& target, const DaemonKeys& daemon) {
  const v1::SlurmSpec& spec = target.spec();
  std::vector<std::string> files = LogFilesOf(target, daemon);
  std::string reopen;
  if (!files.empty()) {
    reopen = absl::StrCat("    pkill -USR2 -x '", daemon.name, "(-wlm)?' || true\n");
  }
  if (UsesRsyslog(spec)) {
    std::erase(files, SyslogFile(spec, daemon.name));
    files.push_back(SyslogFile(spec, daemon.name));
    const std::string& pid_file = spec.logrotate_syslog_pid_path();
    absl::StrAppend(&reopen, "    pkill -HUP ",
                    pid_file.empty() ? "-x rsyslogd" : "-F " + ShellQuoted(pid_file), " || true\n");
  }
  if (files.empty()) return "";
  const std::string patterns =
      absl::StrReplaceAll(absl::StrJoin(files, "\" \""), {{"%h", "*"}, {"%n", "*"}});
  return absl::StrCat(kManagedHeader, "\"", patterns,
                      "\" {\n  size 10M\n  rotate 10\n  compress\n  delaycompress\n  create\n"
                      "  missingok\n  notifempty\n  sharedscripts\n  postrotate\n",
                      reopen, "  endscript\n}\n");
}

void AddLogrotateStep(const Target& target, Steps& steps) {
  if (!target.spec().manage_logrotate()) return;
  std::map<std::string, std::string> rules;
  for (const DaemonKeys& daemon : kDaemonKeys) {
    if (target.Has(daemon.name)) rules[daemon.name] = RotationRule(target, daemon);
  }
  std::erase_if(rules, [](const auto& rule) { return rule.second.empty(); });
  if (rules.empty()) return;
  v1::HostStep& step = AddLiveStep(steps, "slurm-logrotate");
  AddPackages(step).add_names("logrotate");
  // These replace the rules of Debian's packages, since logrotate refuses two for one file.
  for (const auto& [daemon, rule] : rules) AddFile(step, "/etc/logrotate.d/" + daemon, rule);
}

void AddFirewallStep(const Target& target, Steps& steps) {
  const v1::SlurmSpec& spec = target.spec();
  if (!spec.manage_firewall()) return;
  std::vector<std::string> ports = {target.conf("SrunPortRange")};
  for (const DaemonKeys& daemon : kDaemonKeys) {
    if (!target.Has(daemon.name) || daemon.port_key == nullptr) continue;
    ports.push_back(Or(SettingOf(target, daemon.name, daemon.port_key), daemon.usual_port));
  }
  const std::string address = SlurmrestdAddress(spec);
  if (target.Has("slurmrestd") && !address.starts_with("127.") && address != "localhost") {
    ports.push_back(SlurmrestdPort(spec));
  }
  std::erase_if(ports, [](const std::string& port) {
    return port.empty() || port.find_first_not_of("0123456789-") != std::string::npos;
  });
  if (ports.empty()) return;
  v1::HostStep& step = AddLiveStep(steps, "slurm-firewall");
  step.set_every_boot(true);
  AddScript(step, kFirewallScript, {}, ports);
}

}  // namespace

bool ManagesUser(const v1::SlurmSpec& spec) {
  if (spec.has_manage_slurm_user()) return spec.manage_slurm_user();
  return spec.has_slurm_user_uid() || spec.has_slurm_group_gid() || spec.slurm_user_managehome() ||
         !absl::StrCat(spec.slurm_user_group(), spec.slurm_user_comment(), spec.slurm_user_home(),
                       spec.slurm_user_shell())
              .empty();
}

std::string UserName(const Target& target) {
  const std::string name = Or(target.spec().slurm_user(), target.conf("SlurmUser"));
  return name.empty() || name == "root" ? "slurm" : name;
}

void AddUserStep(const Target& target, const std::string& uid, const std::string& gid,
                 Steps& steps) {
  const v1::SlurmSpec& spec = target.spec();
  if (!ManagesUser(spec)) return;
  const std::string name = UserName(target);
  const bool makes_home = !spec.has_slurm_user_managehome() || spec.slurm_user_managehome();
  AddScript(AddStep(steps, "slurm-user"), kUserScript,
            {{"NAME", name},
             {"GROUP", Or(spec.slurm_user_group(), name)},
             {"SETS_GROUP", spec.slurm_user_group().empty() ? "" : "1"},
             {"USER_ID", spec.has_slurm_user_uid() ? absl::StrCat(spec.slurm_user_uid()) : uid},
             {"GROUP_ID", spec.has_slurm_group_gid() ? absl::StrCat(spec.slurm_group_gid()) : gid},
             {"COMMENT", spec.slurm_user_comment()},
             {"USER_HOME", spec.slurm_user_home()},
             {"USER_SHELL", spec.slurm_user_shell()},
             {"MAKES_HOME", makes_home ? "1" : ""}});
}

void AddScriptsStep(const Target& target, Steps& steps) {
  const std::vector<DeclaredFile> scripts = RenderSlurmScripts(target.site);
  if (scripts.empty()) return;
  v1::HostStep& step = AddLiveStep(steps, "slurm-scripts");
  for (const DeclaredFile& script : scripts) AddFile(step, script.path, script.content, 0755);
}

void AddSystemSteps(const Target& target, Steps& steps) {
  AddSysctlStep(target.spec(), steps);
  AddProfileStep(target, steps);
  AddRsyslogStep(target, steps);
  AddLogrotateStep(target, steps);
  AddFirewallStep(target, steps);
}

std::string SlurmrestdAddress(const v1::SlurmSpec& spec) {
  return Or(spec.slurmrestd_listen_address(), "127.0.0.1");
}

std::string SlurmrestdPort(const v1::SlurmSpec& spec) {
  return absl::StrCat(spec.has_slurmrestd_port() ? spec.slurmrestd_port() : 6820);
}

std::vector<std::string> OwnLogFiles(const Target& target) {
  std::vector<std::string> files;
  for (const DaemonKeys& daemon : kDaemonKeys) {
    if (!target.Has(daemon.name)) continue;
    for (std::string& file : LogFilesOf(target, daemon)) files.push_back(std::move(file));
  }
  return files;
}

}  // namespace mgmt::slurm::roles
