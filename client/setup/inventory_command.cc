// mgmt inventory
#include <algorithm>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "client/connection.h"
#include "client/output.h"
#include "mgmt/v1/steps.grpc.pb.h"

namespace mgmt::client {
namespace {

constexpr char kInventoryDetails[] =
    R"(It has the controller, and the nodes that have joined. The groups are
controller, login, compute, type_NAME, queue_NAME and cluster_NAME, with _ for
whatever else than a letter or digit a name has. For a dynamic inventory, give
Ansible an executable file with these lines:

  #!/bin/sh
  exec mgmt inventory "$@")";

struct InventoryOptions {
  std::string format = "ini";
  bool list = false;
  std::string host;
};

Json HostVariables(const v1::AnsibleInventory::Entry& host) {
  Json variables = Json::object();
  for (const auto& [name, value] :
       {std::pair("ansible_host", host.address()), std::pair("mgmt_role", host.role()),
        std::pair("mgmt_instance_type", host.instance_type()),
        std::pair("mgmt_queue", host.queue()), std::pair("mgmt_cluster", host.cluster()),
        std::pair("mgmt_shape", host.shape())}) {
    if (!value.empty()) variables[name] = value;
  }
  return variables;
}

using InventoryGroups = std::map<std::string, std::vector<const v1::AnsibleInventory::Entry*>>;

InventoryGroups GroupsOfInventory(const v1::AnsibleInventory& inventory) {
  InventoryGroups groups = {{"login", {}}, {"compute", {}}};
  for (const v1::AnsibleInventory::Entry& host : inventory.hosts()) {
    for (const std::string& group : host.groups()) groups[group].push_back(&host);
  }
  return groups;
}

// A host's variables stand in the group of its role.
void PrintIniInventory(const InventoryGroups& groups) {
  for (const auto& [group, hosts] : groups) {
    PrintLine(absl::StrCat("[", group, "]"));
    for (const v1::AnsibleInventory::Entry* host : hosts) {
      std::string line = host->name();
      const Json variables = group == host->role() ? HostVariables(*host) : Json::object();
      for (const auto& [name, json] : variables.items()) {
        const std::string value = json.get<std::string>();
        // Ansible reads a bare value as Python would, so a queue named 1.10 needs both quotes.
        const bool bare =
            name == "ansible_host" || name == "mgmt_shape" || absl::ascii_islower(value[0]);
        absl::StrAppend(&line, " ", name, "=", bare ? value : absl::StrCat("\"'", value, "'\""));
      }
      PrintLine(line);
    }
    PrintLine("");
  }
}

// An ordered object looks through all its keys for each new one, so those of hosts are appended.
void AppendHost(Json& object, const std::string& name, Json value) {
  object.get_ref<Json::object_t&>().emplace_back(name, std::move(value));
}

Json StaticInventory(const InventoryGroups& groups) {
  Json children = Json::object();
  for (const auto& [group, hosts] : groups) {
    Json& members = children[group]["hosts"] = Json::object();
    for (const v1::AnsibleInventory::Entry* host : hosts) {
      AppendHost(members, host->name(),
                 group == host->role() ? HostVariables(*host) : Json::object());
    }
  }
  Json inventory;
  inventory["all"]["children"] = std::move(children);
  return inventory;
}

Json DynamicInventory(const InventoryGroups& groups) {
  Json inventory;
  Json variables = Json::object();
  for (const auto& [group, hosts] : groups) {
    Json& members = inventory[group]["hosts"] = Json::array();
    for (const v1::AnsibleInventory::Entry* host : hosts) {
      members.push_back(host->name());
      if (group == host->role()) AppendHost(variables, host->name(), HostVariables(*host));
    }
  }
  inventory["_meta"]["hostvars"] = std::move(variables);
  return inventory;
}

absl::Status PrintInventory(const Invocation& invocation, const InventoryOptions& options) {
  ASSIGN_OR_RETURN(
      const v1::AnsibleInventory inventory,
      Call(invocation.socket, &v1::Steps::Stub::GetInventory, v1::GetInventoryRequest()));
  const InventoryGroups groups = GroupsOfInventory(inventory);
  if (!options.host.empty()) {
    const auto host =
        std::ranges::find(inventory.hosts(), options.host, &v1::AnsibleInventory::Entry::name);
    if (host == inventory.hosts().end()) {
      return absl::NotFoundError("the inventory has no host " + options.host);
    }
    PrintJson(HostVariables(*host));
  } else if (options.list) {
    PrintJson(DynamicInventory(groups));
  } else if (options.format == "ini") {
    PrintIniInventory(groups);
  } else {
    const Json all = StaticInventory(groups);
    options.format == "yaml" ? PrintYaml(all) : PrintJson(all);
  }
  return absl::OkStatus();
}

}  // namespace

Subcommands InventoryCommands() {
  const auto options = std::make_shared<InventoryOptions>();
  return {{.name = "inventory",
           .help = "Print an Ansible inventory of the live hosts",
           .options = {{.names = "--format",
                        .help = "How to print a static inventory. Default: ini",
                        .target = &options->format,
                        .value_name = "FORMAT",
                        .choices = {"ini", "yaml", "json"},
                        .one_of = "form"},
                       {.names = "--list",
                        .help = "All hosts, as Ansible asks an inventory script for them",
                        .target = &options->list,
                        .one_of = "form"},
                       {.names = "--host",
                        .help = "One host's variables, as it asks for those",
                        .target = &options->host,
                        .value_name = "NAME",
                        .completion = Completion::kNodes,
                        .one_of = "form"}},
           .run = [options](const Invocation& call) { return PrintInventory(call, *options); },
           .details = kInventoryDetails}};
}

}  // namespace mgmt::client
