#include "agent/disks/layout.h"

#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "agent/disks/drives.h"
#include "agent/disks/tables.h"
#include "base/files.h"
#include "base/status.h"

namespace mgmt::agent::disks {
namespace {

// oci-hpc gives single drives the same labels. Its array has the name 0, and no label.
constexpr char kScratchLabel[] = "locscratch";
constexpr char kArrayName[] = "mgmt-scratch";

// The label of a member is HOST:NAME, or only the name.
bool IsInArray(const Device& drive, const std::string& name) {
  return drive.type == "linux_raid_member" &&
         drive.label.substr(drive.label.rfind(':') + 1) == name;
}

// Negative for a device without a scratch file system.
int ScratchIndex(const Device& device) {
  absl::string_view label = device.label;
  int index = -1;
  return device.has_files() && absl::ConsumePrefix(&label, kScratchLabel) &&
                 absl::SimpleAtoi(label, &index)
             ? index
             : -1;
}

bool NeedsArray(const v1::LocalDiskSpec& spec, size_t drives) {
  return drives > 1 && spec.layout() != "separate";
}

absl::Status FindProgram(const std::string& name) {
  const char* path = getenv("PATH");
  for (const absl::string_view folder : absl::StrSplit(path == nullptr ? "" : path, ':')) {
    if (access(absl::StrCat(folder, "/", name).c_str(), X_OK) == 0) return absl::OkStatus();
  }
  return absl::NotFoundError(name + " is not installed");
}

class Builder {
 public:
  Builder(const Host& host, const v1::LocalDiskSpec& spec, Laid& laid)
      : host_(host), spec_(spec), laid_(laid), mounts_(ReadMounts(host)) {}

  absl::Status Run() {
    std::vector<Device> drives = FindDrives(host_);
    if (drives.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(FindProgram("blkid"));
    for (Device& drive : drives) {
      Probe(drive);
      Sort(drive);
    }
    if (!members_.empty()) return ReuseArray();
    if (volumes_.empty() && IsMountPoint(PointOf(0))) {
      // The image or the site has seen to it.
      laid_.foreign.clear();
      return absl::OkStatus();
    }
    if (volumes_.empty() && NeedsArray(spec_, blank_.size())) return CreateArray();
    std::vector<int> taken;
    for (const Device& volume : volumes_) {
      taken.push_back(ScratchIndex(volume));
      // A lone drive serves the path itself, whatever its number.
      RETURN_IF_ERROR(MountAt(volume, PointOf(drives.size() == 1 ? 0 : taken.back())));
    }
    if (!volumes_.empty() && spec_.layout() != "separate") return absl::OkStatus();
    int index = 0;
    for (Device& drive : blank_) {
      while (std::ranges::count(taken, index) > 0) ++index;
      RETURN_IF_ERROR(FormatAndMount(drive, index++));
    }
    return absl::OkStatus();
  }

 private:
  void Sort(const Device& drive) {
    if (drive.type == "linux_raid_member" && IsScratch(drive)) {
      members_.push_back(drive);
    } else if (ScratchIndex(drive) >= 0) {
      volumes_.push_back(drive);
    } else if (drive.partitions.size() == 1 && ScratchIndex(drive.partitions[0]) >= 0) {
      volumes_.push_back(drive.partitions[0]);
    } else if (!drive.holders.empty() || IsClaimed(drive)) {
      return;
    } else if (drive.is_blank()) {
      blank_.push_back(drive);
    } else {
      laid_.foreign.push_back(drive.name);
    }
  }

  std::string PointOf(int index) const {
    return absl::StrCat(MountPointOf(host_, spec_), index > 0 ? absl::StrCat(index) : "");
  }

  bool IsMountPoint(const std::string& point) const {
    return std::ranges::count(mounts_, point, &Mount::point) > 0;
  }

  // A file system that is mounted elsewhere, and a folder that has another, are the site's.
  absl::Status MountAt(const Device& device, const std::string& point) {
    const auto mount = std::ranges::find(mounts_, device.number, &Mount::device);
    if (mount == mounts_.end() && !IsMountPoint(point)) {
      RETURN_IF_ERROR(MakeDirectories(point));
      RETURN_IF_ERROR(
          RunDiskTool({"mount", "-t", device.type, "-o", "noatime,discard", device.path, point}));
      mounts_.push_back({device.number, point});
      laid_.mounted.push_back(point);
    } else if (mount == mounts_.end() || mount->point != point) {
      return absl::OkStatus();
    }
    laid_.points.push_back(point);
    return absl::OkStatus();
  }

  absl::Status FormatAndMount(Device device, int index) {
    if (IsMountPoint(PointOf(index))) return absl::OkStatus();
    device.type = spec_.filesystem();
    RETURN_IF_ERROR(FindProgram("mkfs." + device.type));
    // Discarding many terabytes first would take minutes.
    RETURN_IF_ERROR(
        RunDiskTool({"mkfs." + device.type, "-q", device.type == "xfs" ? "-K" : "-Enodiscard", "-L",
                     absl::StrCat(kScratchLabel, index), device.path}));
    RETURN_IF_ERROR(MountAt(device, PointOf(index)));
    laid_.fresh.push_back(PointOf(index));
    return absl::OkStatus();
  }

  // The array that has the members just now, under whatever name.
  absl::StatusOr<Device> HoldingArray() const {
    for (const Device& member : members_) {
      const absl::StatusOr<Device> now = FindDevice(host_, member.name);
      if (now.ok() && !now->holders.empty()) return FindDevice(host_, now->holders[0]);
    }
    return absl::UnavailableError("the drives are in no array");
  }

  absl::Status Mdadm(const std::string& mode, std::vector<std::string> words) const {
    words.insert(words.begin(), {"mdadm", mode, host_.device_dir + "/md/" + kArrayName});
    for (const Device& member : members_) words.push_back(member.path);
    return RunDiskTool(words);
  }

  absl::Status CreateArray() {
    RETURN_IF_ERROR(FindLayoutTools(spec_, blank_.size()));
    members_ = blank_;
    const bool mirrors = spec_.layout() == "raid10";
    std::vector<std::string> options = {"--run",
                                        "--metadata=1.2",
                                        absl::StrCat("--name=", kArrayName),
                                        "--homehost=any",
                                        mirrors ? "--level=10" : "--level=0",
                                        absl::StrCat("--raid-devices=", members_.size())};
    // No file system reads what it has not written, so the mirrors need no hours of copying.
    if (mirrors) options.emplace_back("--assume-clean");
    RETURN_IF_ERROR(Mdadm("--create", options));
    const absl::StatusOr<Device> array = HoldingArray();
    if (!array.ok()) return absl::UnknownError(array.status().message());
    // An earlier file system shows through where the stripes fall as they did.
    RETURN_IF_ERROR(RunDiskTool({"wipefs", "--all", array->path}));
    return FormatAndMount(*array, 0);
  }

  absl::Status ReuseArray() {
    // udev may have assembled it, and leaves it inactive while a member is missing.
    absl::StatusOr<Device> array = HoldingArray();
    absl::Status started;
    if (!array.ok()) {
      RETURN_IF_ERROR(FindProgram("mdadm"));
      started = Mdadm("--assemble", {"--run"});
      array = HoldingArray();
    } else if (!IsActive(*array)) {
      started = RunDiskTool({"mdadm", "--run", array->path});
    }
    if (!array.ok() || !IsActive(*array)) {
      return absl::DataLossError(absl::StrCat("the array does not start. ", started.message()));
    }
    Probe(*array);
    const bool is_ours = IsInArray(members_[0], kArrayName);
    if (array->has_files() && (is_ours || IsScratch(*array))) return MountAt(*array, PointOf(0));
    if (array->is_blank() && is_ours) return FormatAndMount(*array, 0);
    if (!IsClaimed(*array)) laid_.foreign.push_back(array->name);
    return absl::OkStatus();
  }

  bool IsActive(const Device& array) const {
    return std::ranges::any_of(
        ReadArrays(host_), [&](const Array& row) { return row.name == array.name && row.active; });
  }

  const Host& host_;
  const v1::LocalDiskSpec& spec_;
  Laid& laid_;
  std::vector<Mount> mounts_;
  std::vector<Device> members_;
  std::vector<Device> volumes_;
  std::vector<Device> blank_;
};

}  // namespace

bool IsScratch(const Device& device) {
  return IsInArray(device, kArrayName) || IsInArray(device, "0") || ScratchIndex(device) >= 0 ||
         (device.name.starts_with("md") && device.has_files() && device.label.empty());
}

std::string MountPointOf(const Host& host, const v1::LocalDiskSpec& spec) {
  // The folder itself is not looked at, since its mount may hang.
  std::filesystem::path path = std::filesystem::path(host.root_dir + "/" + spec.path());
  path = path.lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::weakly_canonical(path.parent_path(), error);
  return error ? path : parent / path.filename();
}

absl::Status FindLayoutTools(const v1::LocalDiskSpec& spec, size_t drives) {
  if (NeedsArray(spec, drives)) RETURN_IF_ERROR(FindProgram("mdadm"));
  for (const char* name : {"blkid", "wipefs", "mount"}) RETURN_IF_ERROR(FindProgram(name));
  return FindProgram("mkfs." + spec.filesystem());
}

absl::Status LayOut(const Host& host, const v1::LocalDiskSpec& spec, Laid& laid) {
  return Builder(host, spec, laid).Run();
}

}  // namespace mgmt::agent::disks
