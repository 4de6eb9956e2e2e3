#include "daemon/setup/reports.h"

#include <unistd.h>

#include <algorithm>
#include <climits>
#include <map>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "base/hostlist.h"
#include "daemon/config/setup/steps.h"
#include "daemon/setup/compile.h"

namespace mgmt::setup {
namespace {

void AddOutcomes(const HostStates::ByMachine& hosts, v1::SetupStatus& status) {
  // Hosts have different steps, so each is shown at the latest place that it has anywhere.
  std::map<std::string, int> places;
  std::map<std::tuple<std::string, int, std::string>, std::vector<std::string>> nodes;
  for (const auto& [machine, host] : hosts) {
    for (int i = 0; i < host.report.steps_size(); ++i) {
      const v1::StepReport& step = host.report.steps(i);
      places[step.name()] = std::max(places[step.name()], i);
      nodes[{step.name(), step.state(), step.error()}].push_back(ShownName(host.node));
      for (const std::string& path : step.kept_aside()) {
        v1::SetupStatus::HandEdit& edit = *status.add_hand_edits();
        edit.set_step(step.name());
        edit.set_node(ShownName(host.node));
        edit.set_kept_as(path);
      }
    }
  }
  for (const auto& [key, names] : nodes) {
    const auto& [step, state, error] = key;
    v1::SetupStatus::Outcome& outcome = *status.add_steps();
    outcome.set_step(step);
    outcome.set_state(absl::AsciiStrToLower(
        v1::StepReport::State_Name(static_cast<v1::StepReport::State>(state))));
    outcome.set_count(static_cast<int>(names.size()));
    outcome.set_nodeset(FoldHostlist(names));
    outcome.set_error(error);
  }
  auto& steps = *status.mutable_steps();
  std::stable_sort(steps.pointer_begin(), steps.pointer_end(), [&](const auto* a, const auto* b) {
    return places[a->step()] < places[b->step()];
  });
}

}  // namespace

std::string ShownName(const std::string& node) {
  return node.empty() ? config::kControllerWord : node;
}

v1::SetupStatus StatusOf(const HostStates& hosts, const View& view) {
  HostStates::ByMachine connected = hosts.All();
  // A permanent node that waits for its name has been told nothing.
  std::erase_if(connected, [](const auto& entry) {
    return !entry.first.empty() && entry.second.node.empty();
  });
  v1::SetupStatus status;
  AddOutcomes(connected, status);
  std::vector<std::string> unmanaged;
  std::vector<std::string> behind;
  std::set<std::pair<std::string, std::string>> failing;
  for (const auto& [machine, host] : connected) {
    if (!host.manages_host) unmanaged.push_back(ShownName(host.node));
    if (host.manages_host && !host.current()) behind.push_back(ShownName(host.node));
    for (const v1::StepReport& step : host.report.steps()) {
      if (step.state() == v1::StepReport::FAILED) failing.emplace(host.node, step.name());
    }
  }
  std::vector<std::string> unreachable;
  if (!connected.contains("")) unreachable.push_back(ShownName(""));
  view.All<v1::Machine>().ForEach([&](const std::string& name, const v1::Machine& machine) {
    if (IsReady(machine) && !connected.contains(name)) unreachable.push_back(machine.spec().node());
  });
  status.set_unmanaged(FoldHostlist(unmanaged));
  status.set_behind(FoldHostlist(behind));
  status.set_unreachable(FoldHostlist(unreachable));
  for (const auto& [node, step] : hosts.Failures()) {
    if (failing.contains({node, step.name()})) continue;
    v1::SetupStatus::Failure& failure = *status.add_past_failures();
    failure.set_step(step.name());
    failure.set_node(ShownName(node));
    *failure.mutable_time() = step.ended_at();
    failure.set_error(step.error());
  }
  return status;
}

v1::AnsibleInventory InventoryOf(const View& view, const std::string& controller_address) {
  v1::AnsibleInventory inventory;
  char hostname[HOST_NAME_MAX + 1] = "";
  gethostname(hostname, HOST_NAME_MAX);
  v1::AnsibleInventory::Entry& controller = *inventory.add_hosts();
  // Ansible warns of a host that has a group's name.
  controller.set_name(ShownName("") == hostname ? controller_address : hostname);
  controller.set_address(controller_address);
  controller.set_role(config::kControllerWord);
  controller.add_groups(controller.role());
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    if (!IsReady(machine) || machine.status().address().empty()) return;
    const Host host = HostOfMachine(&machine);
    v1::AnsibleInventory::Entry& entry = *inventory.add_hosts();
    entry.set_name(host.node);
    entry.set_address(machine.status().address());
    entry.set_role(config::RoleWord(host.role));
    entry.set_instance_type(host.instance_type);
    entry.set_queue(host.queue);
    entry.set_cluster(host.cluster);
    entry.set_shape(host.shape);
    for (const std::string& group : AnsibleGroupsOf(host)) entry.add_groups(group);
  });
  auto& hosts = *inventory.mutable_hosts();
  std::sort(hosts.pointer_begin() + 1, hosts.pointer_end(),
            [](const auto* a, const auto* b) { return NaturalLess(a->name(), b->name()); });
  return inventory;
}

}  // namespace mgmt::setup
