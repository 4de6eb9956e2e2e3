// `access`, as steps for the agents.
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/config/users/people.h"
#include "daemon/site/host.h"
#include "proto/sources.h"

namespace mgmt {
namespace {

constexpr char kAccessHeading[] = "# Written by mgmt-agent from `access` in the cluster file.\n";
constexpr char kLdapAuthority[] = "/etc/sssd/mgmt-ca.pem";
constexpr char kAdminUsers[] = "/etc/security/mgmt-admin-users";
constexpr char kAdminGroups[] = "/etc/security/mgmt-admin-groups";

// pam_systemd would take an adopted session out of its job again.
constexpr char kParkPamSystemd[] = R"(for stack in common-session password-auth; do
  [ -f "/etc/pam.d/$stack" ] || continue
  sed -i --follow-symlinks 's/^-\{0,1\}session.*pam_systemd\.so/#mgmt# &/' "/etc/pam.d/$stack"
done
)";

// Neither family's tool touches a stack that has been edited, so the edit above is undone first.
// Debian's packages see to nsswitch.conf.
constexpr char kUseSssd[] = R"(for stack in common-session password-auth; do
  [ -f "/etc/pam.d/$stack" ] || continue
  sed -i --follow-symlinks 's/^#mgmt# //' "/etc/pam.d/$stack"
done
if command -v authselect >/dev/null; then
  if authselect current --raw 2>/dev/null | grep -q '^sssd\b'; then
    authselect enable-feature with-mkhomedir
  else
    authselect select sssd with-mkhomedir --force
  fi
  systemctl enable --now oddjobd
  exit
fi
DEBIAN_FRONTEND=noninteractive pam-auth-update --enable sss mkhomedir
if ! grep -q '^account.*pam_sss' /etc/pam.d/common-account; then
  echo "/etc/pam.d/common-* have local edits: add pam_sss, or run pam-auth-update --force" >&2
  exit 1
fi
)";

constexpr char kReloadSshd[] =
    "systemctl try-restart sshd 2>/dev/null || systemctl try-restart ssh\n";

// The module must be of the node's own Slurm. It is told the node's name because it finds no
// dynamic node in slurm.conf.
constexpr char kPrepareAdopt[] = R"sh(if [ ! -f /etc/pam.d/sshd ]; then
  echo "there is no /etc/pam.d/sshd: put the SSH server into the image" >&2
  exit 1
fi
slurmd=$(command -v slurmd || echo /usr/sbin/slurmd)
prefix=$(dirname "$(dirname "$(readlink -f "$slurmd")")")
find_module() {
  for module in "$prefix"/lib*/security "$prefix"/lib/*/security /lib*/security /lib/*/security; do
    module=$module/pam_slurm_adopt.so
    if [ -f "$module" ]; then return 0; fi
  done
  return 1
}
install_deb() {
  dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null | grep -qx installed || return 1
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=300 \
    "$2=$(dpkg-query -W -f '${Version}' "$1")"
}
install_rpm() {
  version=$(rpm -q --qf '%{VERSION}-%{RELEASE}' slurm-slurmd 2>/dev/null) || return 1
  dnf install -y "slurm-pam_slurm-$version"
}
find_module || install_deb slurmd libpam-slurm-adopt ||
  install_deb slurm-smd-slurmd slurm-smd-libpam-slurm-adopt || install_rpm || true
if ! find_module; then
  echo "there is no pam_slurm_adopt.so: put the one of this node's Slurm into the image" >&2
  exit 1
fi
if ldd "$module" | grep 'not found' >&2; then
  echo "$module cannot be loaded, and would keep every user out" >&2
  exit 1
fi
# The agent makes this link only with its next assignment.
if [ ! -e /run/slurm/conf ]; then
  mkdir -p /run/slurm
  ln -sfn "$(dirname "$SLURM_CONF")" /run/slurm/conf
fi
echo "account requisite $module nodename=${MGMT_NODE:-$(uname -n)} action_generic_failure=deny" \
  >/etc/pam.d/.mgmt-adopt
chmod 644 /etc/pam.d/.mgmt-adopt
mv /etc/pam.d/.mgmt-adopt /etc/pam.d/mgmt-adopt
)sh";

v1::HostAction::File& AddAccessFile(v1::HostStep& step, const char* path, std::string content) {
  v1::HostAction::File& file = *step.add_actions()->mutable_file();
  file.set_path(path);
  file.set_content(std::move(content));
  return file;
}

v1::HostAction& AddAccessScript(v1::HostStep& step, const char* text) {
  v1::HostAction& action = *step.add_actions();
  action.mutable_script()->set_content(text);
  return action;
}

std::string SssdConf(const v1::LdapSpec& ldap, const std::string& password) {
  std::vector<std::pair<std::string, std::string>> domain = {
      {"id_provider", "ldap"},
      {"auth_provider", "ldap"},
      {"access_provider", ldap.access_filter().empty() ? "permit" : "ldap"},
      {"ldap_access_filter", ldap.access_filter()},
      {"ldap_uri", absl::StrJoin(ldap.uri(), ", ")},
      {"ldap_schema", ldap.schema()},
      {"ldap_search_base", ldap.search_base()},
      {"ldap_user_search_base", ldap.user_search_base()},
      {"ldap_group_search_base", ldap.group_search_base()},
      {"ldap_user_ssh_public_key", ldap.ssh_key_attribute()},
      {"ldap_default_bind_dn", ldap.bind_dn()},
      {"ldap_default_authtok", password},
      {"ldap_id_use_start_tls", !ldap.has_tls() || ldap.tls() ? "true" : "false"},
      {"ldap_tls_reqcert", "demand"},
      {"ldap_tls_cacert", ldap.ca_source().empty() ? "" : kLdapAuthority},
      // Nothing but the cluster file gives sudo.
      {"sudo_provider", "none"}};
  for (const v1::LdapSpec::Option& option : ldap.options()) {
    std::erase_if(domain, [&](const auto& line) { return line.first == option.key(); });
    domain.emplace_back(option.key(), option.value());
  }
  std::string text = absl::StrCat(kAccessHeading, "[sssd]\nservices = nss, pam",
                                  ldap.ssh_key_attribute().empty() ? "" : ", ssh",
                                  "\ndomains = cluster\n\n[domain/cluster]\n");
  for (const auto& [key, value] : domain) {
    if (!value.empty()) absl::StrAppend(&text, key, " = ", value, "\n");
  }
  return text;
}

// It is not live, since a wrong server would take every user from every node at once.
void AddLdapStep(const v1::Site& site, bool adopts, v1::HostStep& step) {
  const v1::LdapSpec& ldap = site.access().ldap();
  step.set_name("access-ldap");
  const absl::StatusOr<std::string> password =
      ldap.bind_password_file().empty() ? std::string() : config::ReadBindPassword(ldap);
  if (!password.ok()) {
    step.set_error(std::string(password.status().message()));
    return;
  }
  if (!password->empty()) step.add_secrets(*password);
  v1::HostAction::Packages& packages = *step.add_actions()->mutable_packages();
  packages.add_names("sssd-ldap");
  for (const char* name : {"libnss-sss", "libpam-sss"}) packages.add_deb_names(name);
  for (const char* name : {"authselect", "oddjob-mkhomedir"}) packages.add_rpm_names(name);
  if (!ldap.ca_source().empty()) {
    AddAccessFile(step, kLdapAuthority, SourceOf(site, "access", ldap.ca_source()));
  }
  AddAccessFile(step, "/etc/sssd/sssd.conf", SssdConf(ldap, *password)).set_mode(0600);
  AddAccessScript(step, kUseSssd);
  if (adopts) AddAccessScript(step, kParkPamSystemd);
  for (const char* verb : {"enable", "restart"}) {
    v1::HostAction::Service& service = *step.add_actions()->mutable_service();
    service.set_name("sssd");
    service.set_verb(verb);
  }
  if (ldap.ssh_key_attribute().empty()) return;
  v1::HostAction::File& sshd =
      AddAccessFile(step, "/etc/ssh/sshd_config",
                    "AuthorizedKeysCommand /usr/bin/sss_ssh_authorizedkeys\n"
                    "AuthorizedKeysCommandUser nobody\n");
  // sshd takes a keyword's first value, and the file may end in a Match.
  sshd.set_block("mgmt-ldap");
  sshd.set_block_first(true);
  AddAccessScript(step, kReloadSshd).set_on_change(true);
}

void AddAdminsStep(const v1::Site& site, v1::HostStep& step) {
  // The administrators of cloud images, whose uid may be above 1000.
  std::set<std::string> users = {"opc",    "ubuntu",    "debian",   "rocky",
                                 "centos", "almalinux", "ec2-user", "cloud-user"};
  std::set<std::string> groups = {"sudo", "wheel"};
  for (const v1::UserSpec& user : site.users()) {
    if (user.sudo()) users.insert(user.name());
  }
  for (const v1::GroupSpec& group : site.groups()) {
    if (group.sudo()) groups.insert(group.name());
  }
  for (const std::string& admin : site.access().admins()) {
    const bool is_group = admin.starts_with('%');
    (is_group ? groups : users).insert(admin.substr(is_group ? 1 : 0));
  }
  step.set_name("access-admins");
  step.set_live(true);
  AddAccessFile(step, kAdminUsers, absl::StrJoin(users, "\n") + "\n");
  AddAccessFile(step, kAdminGroups, absl::StrJoin(groups, "\n") + "\n");
}

// The lines go first, since a stack with SSSD ends early for local users. Without the lists, which
// are taken back when the option goes, they let everyone past.
void AddAdoptStep(v1::HostStep& step) {
  step.set_name("access-pam-slurm-adopt");
  AddAccessScript(step, kPrepareAdopt);
  AddAccessScript(step, kParkPamSystemd);
  constexpr char kListed[] = " default=ignore] pam_listfile.so quiet onerr=succeed sense=allow ";
  v1::HostAction::File& pam = AddAccessFile(
      step, "/etc/pam.d/sshd",
      absl::StrCat("account [success=3 default=ignore] pam_succeed_if.so quiet uid <= 1000\n",
                   "account [success=2", kListed, "item=user file=", kAdminUsers, "\n",
                   "account [success=1", kListed, "item=group file=", kAdminGroups, "\n",
                   "account include mgmt-adopt\n"));
  pam.set_block("mgmt-adopt");
  pam.set_block_first(true);
}

}  // namespace

void AddAccessSteps(const v1::Site& site, Host::Role role, v1::HostPlan& plan) {
  const bool adopts = site.access().pam_slurm_adopt() && role == Host::Role::kCompute;
  if (site.access().has_ldap()) AddLdapStep(site, adopts, *plan.add_steps());
  if (!adopts) return;
  AddAdminsStep(site, *plan.add_steps());
  AddAdoptStep(*plan.add_steps());
}

}  // namespace mgmt
