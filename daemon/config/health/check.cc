// The checks of `health` and `local_disk`.
#include <map>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "daemon/config/checks.h"
#include "daemon/config/health/shapes.h"
#include "daemon/config/site_check.h"
#include "proto/health.h"

namespace mgmt::config {
namespace {

using Words = std::vector<std::string>;
using Texts = google::protobuf::RepeatedPtrField<std::string>;

constexpr int kDaySeconds = 24 * 3600;
constexpr int kMostOwnChecks = 64;
constexpr int kLastXid = 999;
constexpr Format kCheckName{"[a-z][a-z0-9_-]*",
                            "a name of at most 40 small letters, digits, '_' and '-'", 40};
constexpr Format kNodePath{"(/[A-Za-z0-9_+@-][A-Za-z0-9_.+@-]*)+",
                           "an absolute path of letters, digits and _.+@-"};
constexpr Format kNicName{"[a-z][a-z0-9_]*", "the name of an RDMA device, such as mlx5_0", 32};
constexpr Format kGroupName{"[A-Za-z_][A-Za-z0-9_.-]*", "the name of a group", 32};

// Whether each instance type is on-demand.
std::map<std::string, bool> DemandByType(const v1::ClusterFile& fleet) {
  std::map<std::string, bool> types;
  for (const v1::QueueSpec& queue : fleet.queues()) {
    for (const v1::InstanceTypeSpec& type : queue.instance_types()) {
      types[type.name()] = type.has_permanent() && !type.permanent();
    }
  }
  return types;
}

Words TypeNamesOf(const v1::ClusterFile& fleet) {
  Words names;
  for (const auto& [name, on_demand] : DemandByType(fleet)) names.push_back(name);
  return names;
}

Words ShapesKnownTo(const v1::ClusterFile& fleet) {
  Words shapes = BuiltInShapes();
  for (const v1::QueueSpec& queue : fleet.queues()) {
    for (const v1::InstanceTypeSpec& type : queue.instance_types()) {
      shapes.push_back(type.shape());
      for (const v1::Fallback& fallback : type.fallback()) {
        if (fallback.has_shape()) shapes.push_back(fallback.shape());
      }
    }
  }
  return shapes;
}

void CheckEachIsOneOf(const Place& map, const char* key, const Texts& values,
                      const Words& choices) {
  for (const std::string& value : values) CheckOneOf(map, key, value, choices);
}

Words BuiltInCheckNames() {
  Words names(std::begin(kPassiveChecks), std::end(kPassiveChecks));
  names.insert(names.end(), std::begin(kSingleChecks), std::end(kSingleChecks));
  names.insert(names.end(), std::begin(kPairChecks), std::end(kPairChecks));
  names.emplace_back(kUnreachableCheck);
  return names;
}

void CheckOwnCheck(const Place& list, const Place& place, const v1::OwnCheck& own,
                   const Words& types) {
  CheckFormat(list, own.key(), own.key(), kCheckName);
  if (std::ranges::count(BuiltInCheckNames(), own.key()) > 0) {
    list.Refuse(own.key(), own.key() == "nhc"
                               ? "that check is built in: turn it on with `enable: [nhc]`"
                               : "a built-in check has that name");
  }
  const std::string program = own.command().empty() ? "" : own.command(0);
  Require(place, "command", program);
  if (absl::StrContains(program, ' ')) {
    place.Refuse("command", "no shell runs it, so write it as a list: [/path/program, argument]");
  }
  CheckFormat(place, "command", program, kNodePath);
  if (own.has_interval_seconds())
    CheckRange(place, "interval_seconds", own.interval_seconds(), 1, kDaySeconds);
  if (own.has_timeout_seconds())
    CheckRange(place, "timeout_seconds", own.timeout_seconds(), 1, 600);
  CheckOneOf(place, "on_failure", own.on_failure(), {"warn", "drain", "reboot", "replace"});
  CheckEachIsOneOf(place, "types", own.types(), types);
}

void CheckExpected(const Place& place, const v1::Expected& expected) {
  for (const std::string& nic : expected.rdma_nics())
    CheckFormat(place, "rdma_nics", nic, kNicName);
  std::vector<const google::protobuf::FieldDescriptor*> fields;
  const google::protobuf::Reflection& values = *v1::Expected::GetReflection();
  values.ListFields(expected, &fields);
  for (const auto* field : fields) {
    if (field->type() == field->TYPE_INT32) {
      CheckRange(place, field->name(), values.GetInt32(expected, field), 0, 128);
    } else if (field->type() == field->TYPE_DOUBLE && !(values.GetDouble(expected, field) >= 0)) {
      place.Refuse(field->name(), "it must not be negative");
    }
  }
}

// The one value of a setting. Empty, and refused, where it has none or several.
std::string SoleValue(const Place& map, const v1::Setting& setting) {
  if (setting.value_size() == 1) return setting.value(0);
  map.Refuse(setting.key(), "it takes one value");
  return "";
}

void CheckOverrides(const Place& section, const v1::HealthSpec& health, const Words& shapes) {
  for (const v1::Setting& xid : health.xids()) {
    int code = 0;
    const Place map = section.At("xids");
    if (!absl::SimpleAtoi(xid.key(), &code) || code < 1 || code > kLastXid ||
        xid.key() != std::to_string(code)) {
      map.Refuse(xid.key(), "it is not an Xid's number, such as 79");
    }
    CheckOneOf(map, xid.key(), SoleValue(map, xid), {"ignore", "warn", "reset", "reboot"});
  }
  for (const v1::Setting& tool : health.tools()) {
    const Place map = section.At("tools");
    CheckOneOf(map, tool.key(), tool.key(), {std::begin(kHealthTools), std::end(kHealthTools)});
    CheckFormat(map, tool.key(), SoleValue(map, tool), kNodePath);
  }
  for (int i = 0; i < health.shapes_size(); ++i) {
    const std::string& shape = health.shapes(i).key();
    CheckOneOf(section.At("shapes"), shape, shape, shapes);
    CheckExpected(section.At("shapes").Item(i), health.shapes(i));
  }
}

}  // namespace

void CheckHealth(const SiteCheck& check) {
  const v1::HealthSpec& health = check.site.health();
  const Place section = check.At("health");
  const Words types = TypeNamesOf(check.fleet);
  CheckOneOf(section, "repair", health.repair(), {"auto", "report"});
  CheckOneOf(section, "on_fatal", health.on_fatal(), {"wait", "signal", "requeue"});
  CheckOneOf(section, "fatal_signal", health.fatal_signal(),
             {"TERM", "INT", "HUP", "USR1", "USR2", "KILL"});
  if (health.has_interval_seconds())
    CheckRange(section, "interval_seconds", health.interval_seconds(), 1, 3600);
  CheckRange(section, "active_hours", health.active_hours(), 0, 24 * 366L);
  CheckRange(section, "partner_wait_seconds", health.partner_wait_seconds(), 0, kDaySeconds);
  if (health.checks_size() > kMostOwnChecks) {
    section.Refuse("checks", absl::StrCat("there may be at most ", kMostOwnChecks));
  }
  Words names = BuiltInCheckNames();
  for (int i = 0; i < health.checks_size(); ++i) {
    CheckOwnCheck(section.At("checks"), section.At("checks").Item(i), health.checks(i), types);
    names.push_back(health.checks(i).key());
  }
  CheckEachIsOneOf(section, "skip", health.skip(), names);
  CheckEachIsOneOf(section, "warn_only", health.warn_only(), names);
  CheckEachIsOneOf(section, "enable", health.enable(),
                   {std::begin(kOptionalChecks), std::end(kOptionalChecks)});
  CheckOverrides(section, health, ShapesKnownTo(check.fleet));
  std::map<std::string, bool> on_demand = DemandByType(check.fleet);
  for (int i = 0; i < health.types_size(); ++i) {
    const v1::HealthSpec::ForType& type = health.types(i);
    const Place place = section.At("types").Item(i);
    CheckOneOf(section.At("types"), type.key(), type.key(), types);
    CheckOneOf(place, "admission", type.admission(), {"none", "passive", "active", "full"});
    if (type.admission() == "full" && on_demand[type.key()]) {
      place.Refuse("admission",
                   "an on-demand node has its job before it has a partner, so its "
                   "gate is at most `active`");
    }
    CheckOneOf(place, "repair", type.repair(), {"auto", "report"});
    CheckEachIsOneOf(place, "skip", type.skip(), names);
  }
}

void CheckLocalDisk(const SiteCheck& check) {
  const v1::LocalDiskSpec& disk = check.site.local_disk();
  const Place section = check.At("local_disk");
  const Words layouts = {"raid0", "raid10", "separate", "none"};
  CheckOneOf(section, "layout", disk.layout(), layouts);
  CheckOneOf(section, "filesystem", disk.filesystem(), {"xfs", "ext4"});
  CheckFormat(section, "path", disk.path(), kNodePath);
  for (const char* system : {"/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin",
                             "/sys", "/usr", "/var/lib/mgmt-agent"}) {
    const std::string folder = absl::StrCat(system, "/");
    const std::string path = disk.path() + "/";
    if (!disk.path().empty() && (path.starts_with(folder) || folder.starts_with(path))) {
      section.Refuse("path", absl::StrCat("a mount there would hide or fill ", system));
    }
  }
  // A folder inside one of these is fine.
  for (const char* used : {"/home", "/lib64", "/opt", "/root", "/snap", "/var/log", "/var/spool"}) {
    if (disk.path() == used) section.Refuse("path", "a mount there would hide what nodes need");
  }
  CheckFormat(section, "group", disk.group(), kGroupName);
  for (const v1::LocalDiskSpec::ForType& type : disk.types()) {
    CheckOneOf(section.At("types"), type.key(), type.key(), TypeNamesOf(check.fleet));
    CheckOneOf(section.At("types"), type.key(), type.value(), layouts);
  }
}

}  // namespace mgmt::config
