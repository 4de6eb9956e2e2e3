#include <algorithm>

#include "absl/strings/str_join.h"
#include "agent/disks/drives.h"
#include "agent/disks/layout.h"
#include "agent/disks/tables.h"
#include "base/status.h"

namespace mgmt::agent::disks {
namespace {

// Drives that stand or fall together: the members of a running array, or one alone.
struct Unit {
  std::vector<Device> drives;
  // The array's name, if there is one.
  std::string array;
  // The drives, their partitions and the array.
  std::vector<Device> devices;
  // Why it is not to be wiped.
  std::string objection;
};

bool IsWithin(const std::string& point, const std::vector<std::string>& folders) {
  return std::ranges::any_of(folders, [&](const std::string& folder) {
    return point == folder || point.starts_with(folder + "/");
  });
}

bool Has(const Unit& unit, dev_t number) {
  return std::ranges::count(unit.devices, number, &Device::number) > 0;
}

bool HoldsOnlyScratch(const Device& device) {
  if (!device.partitions.empty()) return std::ranges::all_of(device.partitions, IsScratch);
  return device.is_blank() || IsScratch(device);
}

std::string Objection(const Unit& unit, const std::vector<Mount>& mounts,
                      const std::vector<std::string>& points, Reach reach) {
  bool is_scratch = false;
  for (const Mount& mount : mounts) {
    if (!Has(unit, mount.device)) continue;
    if (!IsWithin(mount.point, points)) return "mounted at " + mount.point;
    is_scratch = true;
  }
  for (const Device& device : unit.devices) {
    const bool is_drive = std::ranges::count(unit.drives, device.name, &Device::name) > 0;
    for (const std::string& holder : device.holders) {
      if (!is_drive || holder != unit.array) return "held by " + holder;
    }
    // Anything else, such as LVM's or an EFI partition, belongs to something larger. What is
    // mounted as scratch space may be too broken to tell.
    if (!device.is_blank() && !device.has_files() &&
        !(is_drive && (device.type == "linux_raid_member" || device.type == "partitions")) &&
        !(is_scratch && device.type == "unknown")) {
      return absl::StrCat(device.name, " holds ", device.type);
    }
    if (!is_scratch && (!is_drive || unit.array.empty()) && IsClaimed(device)) return "in use";
  }
  if (reach == Reach::kScratch && !is_scratch &&
      !std::ranges::all_of(unit.devices, HoldsOnlyScratch)) {
    return "not scratch space";
  }
  return "";
}

// A member that has vanished is no obstacle.
std::string AttachedMember(const Host& host, const Unit& unit, const std::vector<Array>& arrays) {
  const auto array = std::ranges::find(arrays, unit.array, &Array::name);
  if (array == arrays.end()) return "";
  for (const std::string& member : array->members) {
    if (std::ranges::count(unit.drives, member, &Device::name) == 0 &&
        FindDevice(host, member).ok()) {
      return member;
    }
  }
  return "";
}

std::vector<Unit> FindUnits(const Host& host, const std::vector<Mount>& mounts,
                            const std::vector<std::string>& points, Reach reach) {
  std::vector<Unit> units;
  for (Device& drive : FindDrives(host)) {
    Probe(drive);
    const bool is_member = drive.holders.size() == 1 && drive.holders[0].starts_with("md");
    const std::string array = is_member ? drive.holders[0] : "";
    auto unit = is_member ? std::ranges::find(units, array, &Unit::array) : units.end();
    if (unit == units.end()) unit = units.insert(unit, Unit{.array = array});
    unit->drives.push_back(drive);
    unit->devices.push_back(drive);
    unit->devices.insert(unit->devices.end(), drive.partitions.begin(), drive.partitions.end());
  }
  const std::vector<Array> arrays = ReadArrays(host);
  for (Unit& unit : units) {
    if (!unit.array.empty()) {
      Device array = FindDevice(host, unit.array).value_or(Device{.name = unit.array});
      Probe(array);
      unit.devices.push_back(array);
    }
    const std::string attached = AttachedMember(host, unit, arrays);
    unit.objection =
        attached.empty() ? Objection(unit, mounts, points, reach) : "in an array with " + attached;
  }
  return units;
}

std::string Described(const Unit& unit) {
  const auto name = [](std::string* text, const Device& drive) { text->append(drive.name); };
  return absl::StrCat(absl::StrJoin(unit.drives, ", ", name), " (", unit.objection, ")");
}

absl::Status WipeUnit(const Unit& unit) {
  if (!unit.array.empty()) {
    RETURN_IF_ERROR(RunDiskTool({"mdadm", "--stop", unit.devices.back().path}));
  }
  // Without --force, wipefs refuses a device that the kernel has given to anyone.
  for (const Device& drive : unit.drives) {
    for (const Device& partition : drive.partitions) {
      RETURN_IF_ERROR(RunDiskTool({"wipefs", "--all", partition.path}));
    }
    RETURN_IF_ERROR(RunDiskTool({"wipefs", "--all", drive.path}));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<std::string>> Wipe(const Host& host, const v1::LocalDiskSpec& spec,
                                              const std::vector<std::string>& points, Reach reach) {
  std::vector<Mount> mounts = ReadMounts(host);
  if (mounts.empty()) return absl::UnavailableError("the table of mounts cannot be read");
  RETURN_IF_ERROR(FindLayoutTools(spec, 1));
  const std::vector<Unit> units = FindUnits(host, mounts, points, reach);
  std::erase_if(mounts, [&](const Mount& mount) { return !IsWithin(mount.point, points); });
  for (const Mount& mount : mounts) {
    const auto unit =
        std::ranges::find_if(units, [&](const Unit& one) { return Has(one, mount.device); });
    if (unit == units.end()) {
      return absl::FailedPreconditionError(
          absl::StrCat("what is mounted at ", mount.point, " is not on a local drive"));
    }
    if (!unit->objection.empty()) {
      return absl::FailedPreconditionError("the scratch space is on " + Described(*unit));
    }
  }
  std::vector<std::string> spared;
  size_t drives = 0;
  for (const Unit& unit : units) {
    if (unit.objection.empty()) {
      drives += unit.drives.size();
    } else {
      spared.push_back(Described(unit));
    }
  }
  if (drives == 0) {
    return absl::FailedPreconditionError("no drive may be wiped: " + absl::StrJoin(spared, ", "));
  }
  RETURN_IF_ERROR(FindLayoutTools(spec, drives));
  for (auto mount = mounts.rbegin(); mount != mounts.rend(); ++mount) {
    RETURN_IF_ERROR(RunDiskTool({"umount", "--no-canonicalize", mount->point}));
  }
  for (const Unit& unit : units) {
    if (unit.objection.empty()) RETURN_IF_ERROR(WipeUnit(unit));
  }
  return spared;
}

}  // namespace mgmt::agent::disks
