// Dell's Omnia: its user on every host, and its playbook on the first manager.
#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "base/hostlist.h"
#include "daemon/config/setup/steps.h"
#include "daemon/setup/compile.h"
#include "proto/sources.h"

namespace mgmt::setup {
namespace {

constexpr char kMakeOmniaUser[] = R"sh(#!/bin/sh
set -eu
id "$NAME" >/dev/null 2>&1 ||
  useradd --uid "$NUMBER" --user-group --no-create-home --shell /bin/bash "$NAME"
for folder in "$(getent passwd "$NAME" | cut -d: -f6)" "$INSTALL_DIR"; do
  [ -d "$folder" ] || install -d -m 755 -o "$NAME" -g "$(id -g "$NAME")" "$folder"
done
)sh";

constexpr char kKeepOmniaKey[] = R"sh(#!/bin/sh
set -eu
umask 077
mkdir -p "$HOME/.ssh"
cd "$HOME/.ssh"
if [ -n "${PRIVATE_KEY:-}" ]; then
  printf '%s\n' "$PRIVATE_KEY" >id_omnia
elif [ -z "${PUBLIC_KEY:-}" ]; then
  [ -e id_omnia ] || ssh-keygen -q -t ed25519 -N '' -C omnia -f id_omnia
  PUBLIC_KEY=$(ssh-keygen -y -f id_omnia)
fi
grep -qsxF -- "$PUBLIC_KEY" authorized_keys || printf '%s\n' "$PUBLIC_KEY" >>authorized_keys
)sh";

constexpr char kRunOmnia[] = R"sh(#!/bin/sh
set -eu
if grep '^# Waiting' "$INVENTORY"; then
  while grep -q '^# Waiting' "$INVENTORY"; do sleep 1; done
fi
cd "$INSTALL_DIR"
if [ ! -d omnia ]; then
  rm -rf omnia.new
  git clone --quiet --depth 1 --branch "$VERSION" -- "$REPOSITORY" omnia.new
  mv omnia.new omnia
fi
cp "$INVENTORY" inventory
cd omnia
if [ -x "$VIRTUALENV/bin/python3" ]; then
  PATH=$VIRTUALENV/bin:$PATH
  set -- --extra-vars "ansible_python_interpreter=$VIRTUALENV/bin/python3"
fi
# New nodes have new host keys, also at addresses that were seen before.
export ANSIBLE_HOST_KEY_CHECKING=False
exec ansible-playbook omnia.yml --inventory "$INSTALL_DIR/inventory" \
  --user "$(id -un)" --private-key "$HOME/.ssh/id_omnia" --become \
  --skip-tags kubernetes,nfs_client \
  --extra-vars "{\"slurm_uid\": \"$SLURM_UID\", \"login_node_required\": false}" "$@"
)sh";

bool IsKnownAs(const Host& host, const std::string& word, const Resources& resources) {
  if (host.role == Host::Role::kController) return word == config::kControllerWord;
  if (word == host.node) return true;
  const v1::Machine* machine = resources.CurrentMachine(host.node);
  return machine && word == machine->status().address();
}

class OmniaInventory {
 public:
  OmniaInventory(const v1::StepSpec& spec, const Resources& resources)
      : spec_(spec), resources_(resources) {
    resources.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
      if (IsEnding(machine) || IsRefused(machine)) return;
      machines_[machine.spec().node()] = &machine;
      machines_[machine.status().address()] = &machine;
    });
  }

  // While a host is missing it has a comment that says so, and the playbook waits.
  std::string Text() && {
    const std::vector<std::string> managers = Listed(spec_.omnia().manager_ips());
    const std::vector<std::string> computes = spec_.omnia().compute_ips().empty()
                                                  ? Chosen(managers)
                                                  : Listed(spec_.omnia().compute_ips());
    if (computes.empty()) missing_ = std::max(missing_, 1);
    std::string text = missing_ > 0 ? absl::StrCat("# Waiting for hosts: ", missing_, "\n") : "";
    text += "[manager]\n";
    for (const std::string& line : managers) absl::StrAppend(&text, line, "\n");
    text += "\n[compute]\n";
    for (const std::string& line : computes) absl::StrAppend(&text, line, "\n");
    return text + "\n[nfs_node]\n\n[login_node]\n";
  }

 private:
  std::vector<std::string> Listed(const google::protobuf::RepeatedPtrField<std::string>& list) {
    std::vector<std::string> lines;
    for (const std::string& word : config::OmniaHosts(list)) {
      const auto ours = machines_.find(word);
      const bool is_address = word.find_first_not_of("0123456789.") == std::string::npos;
      if (word == config::kControllerWord) {
        lines.push_back(word + " ansible_connection=local");
      } else if (ours == machines_.end() ? !is_address : !IsReady(*ours->second)) {
        ++missing_;
      } else {
        lines.push_back(ours == machines_.end() ? word : ours->second->status().address());
      }
    }
    return lines;
  }

  std::vector<std::string> Chosen(const std::vector<std::string>& managers) {
    std::vector<std::string> lines;
    std::map<std::string, int> ready_by_cluster;
    for (const auto& [word, machine] : machines_) {
      if (word.empty() || word != machine->status().address() || !IsReady(*machine)) continue;
      ++ready_by_cluster[machine->spec().cluster()];
      if (config::StepIsFor(spec_, HostOfMachine(machine)) &&
          std::ranges::count(managers, word) == 0) {
        lines.push_back(word);
      }
    }
    for (const v1::PermanentCluster* cluster : resources_.Clusters()) {
      const std::string& queue = cluster->blueprint().queue();
      const Host member{.role = queue.empty() ? Host::Role::kLogin : Host::Role::kCompute,
                        .instance_type = cluster->spec().instance_type(),
                        .queue = queue,
                        .cluster = cluster->meta().name()};
      if (cluster->intent() != v1::PermanentCluster::KEEP || !config::StepIsFor(spec_, member)) {
        continue;
      }
      missing_ += std::max(0, cluster->spec().size() - ready_by_cluster[member.cluster]);
    }
    std::ranges::sort(lines, NaturalLess);
    return lines;
  }

  const v1::StepSpec& spec_;
  const Resources& resources_;
  // By name and by address.
  std::map<std::string, const v1::Machine*> machines_;
  int missing_ = 0;
};

void AddOmniaUser(const v1::Site& site, const v1::StepSpec::Omnia& omnia, bool runs_playbook,
                  v1::HostStep& step) {
  AddScript(step, kMakeOmniaUser,
            {{"NAME", omnia.omnia_username()},
             {"NUMBER", absl::StrCat(omnia.omnia_uid())},
             {"INSTALL_DIR", omnia.install_dir()}});
  Variables keys;
  if (const std::string& file = omnia.ssh_key_file(); !file.empty()) {
    const std::string& public_key = SourceOf(site, "setup", file + ".pub");
    keys.emplace_back("PUBLIC_KEY", public_key.substr(0, public_key.find_first_of("\r\n")));
    if (runs_playbook) keys.emplace_back("PRIVATE_KEY", TakeSecret(step, file));
  }
  if (runs_playbook || !keys.empty()) {
    AddScript(step, kKeepOmniaKey, keys).set_user(omnia.omnia_username());
  }
}

}  // namespace

bool OmniaNames(const v1::StepSpec& spec, const Host& host, const Resources& resources) {
  const auto is_host = [&](const std::string& word) { return IsKnownAs(host, word, resources); };
  return std::ranges::any_of(config::OmniaHosts(spec.omnia().manager_ips()), is_host) ||
         std::ranges::any_of(config::OmniaHosts(spec.omnia().compute_ips()), is_host);
}

std::vector<v1::HostStep> OmniaSteps(const v1::Site& site, const v1::StepSpec& spec,
                                     const Host& host, const Resources& resources) {
  const v1::StepSpec::Omnia& omnia = spec.omnia();
  const bool chosen = omnia.compute_ips().empty() && config::StepIsFor(spec, host);
  if (!chosen && !OmniaNames(spec, host, resources)) return {};
  const bool runs_playbook =
      IsKnownAs(host, config::OmniaHosts(omnia.manager_ips()).at(0), resources);
  std::vector<v1::HostStep> steps;
  const auto add = [&](const char* part, bool live) -> v1::HostStep& {
    v1::HostStep& step = steps.emplace_back();
    step.set_name(spec.name() + part);
    step.set_live(live);
    return step;
  };
  const std::string& user = omnia.omnia_username();
  AddOmniaUser(site, omnia, runs_playbook, add("", false));
  v1::HostAction::File& rule = AddFile(add(".sudo", true), "/etc/sudoers.d/mgmt-omnia",
                                       omnia.sudo() ? user + " ALL=(ALL) NOPASSWD: ALL\n" : "");
  rule.set_mode(0440);
  rule.set_absent(!omnia.sudo());
  if (!runs_playbook) return steps;
  AddFile(add(".inventory", true), config::kOmniaInventory, OmniaInventory(spec, resources).Text());
  if (!omnia.sudo()) return steps;
  v1::HostStep& run = add(".run", false);
  run.set_background(true);
  run.set_timeout_seconds(config::TimeLimitOf(spec));
  run.add_actions()->mutable_packages()->add_names("git");
  AddScript(run, kRunOmnia,
            {{"INVENTORY", config::kOmniaInventory},
             {"INSTALL_DIR", omnia.install_dir()},
             {"REPOSITORY", omnia.repository()},
             {"VERSION", omnia.version()},
             {"VIRTUALENV", omnia.virtualenv()},
             {"SLURM_UID", absl::StrCat(omnia.slurm_uid())}})
      .set_user(user);
  return steps;
}

}  // namespace mgmt::setup
