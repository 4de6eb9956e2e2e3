#include "reconcilers/health/policy.h"

#include "absl/strings/str_cat.h"

namespace mgmt {
namespace {

constexpr char kTypeWard[] = "type:";

}  // namespace

const v1::HealthSpec::ForType& HealthOfType(const std::string& instance_type, const View& view) {
  for (const v1::HealthSpec::ForType& type : view.care().health().types()) {
    if (type.key() == instance_type) return type;
  }
  return v1::HealthSpec::ForType::default_instance();
}

const v1::Hardware& HardwareOf(const v1::Machine& machine, const View& view) {
  return IsPermanent(machine)
             ? view.All<v1::PermanentCluster>().Get(machine.spec().cluster()).blueprint().hardware()
             : view.All<v1::InstanceType>().Get(machine.spec().instance_type()).hardware();
}

bool IsChecked(const v1::Machine& machine, const View& view) {
  const v1::HealthSpec& health = view.care().health();
  // The other controller's checks still run there.
  const auto& cluster = view.All<v1::PermanentCluster>().Get(machine.spec().cluster());
  if (machine.spec().adopted() && !cluster.adoption().checked()) return false;
  return view.has_slurm && !machine.spec().login() && (health.enabled() || !health.has_enabled());
}

v1::Gate GateOf(const v1::Machine& machine, const View& view) {
  if (!IsChecked(machine, view)) return v1::NO_GATE;
  const std::string& word = HealthOfType(machine.spec().instance_type(), view).admission();
  v1::Gate gate = IsPermanent(machine) ? v1::FULL_GATE : v1::PASSIVE_GATE;
  if (word == "none") gate = v1::NO_GATE;
  if (word == "passive") gate = v1::PASSIVE_GATE;
  if (word == "active") gate = v1::ACTIVE_GATE;
  gate = std::max(gate, machine.status().care().admission().least());
  if (!machine.spec().offer().rdma()) gate = std::min(gate, v1::ACTIVE_GATE);
  return HardwareOf(machine, view).gpus() > 0 ? gate : std::min(gate, v1::PASSIVE_GATE);
}

bool RepairsByItself(const v1::Machine& machine, const View& view) {
  const std::string& own = HealthOfType(machine.spec().instance_type(), view).repair();
  const std::string& word = own.empty() ? view.care().health().repair() : own;
  return word.empty() ? !machine.spec().adopted() : word == "auto";
}

bool IsSkipped(const std::string& check, const v1::Machine& machine, const View& view) {
  return std::ranges::count(view.care().health().skip(), check) > 0 ||
         std::ranges::count(HealthOfType(machine.spec().instance_type(), view).skip(), check) > 0;
}

std::string WardOf(const v1::Machine& machine) {
  return IsPermanent(machine) ? machine.spec().cluster()
                              : kTypeWard + machine.spec().instance_type();
}

bool IsInWard(const v1::Machine& machine, const std::string& ward) {
  return IsPermanent(machine) ? machine.spec().cluster() == ward
                              : ward.starts_with(kTypeWard) && WardOf(machine) == ward;
}

const char* RemedyWords(v1::Remedy remedy) {
  switch (remedy) {
    case v1::RESTART_SERVICE:
      return "restart a service";
    case v1::RESET_GPU:
      return "reset the GPUs";
    case v1::REBOOT:
      return "reboot";
    case v1::REPLACE:
      return "replace the host";
    default:
      return "have a person look";
  }
}

}  // namespace mgmt
