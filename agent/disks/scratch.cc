#include "agent/disks/scratch.h"

#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <future>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/strings/str_join.h"
#include "agent/disks/drives.h"
#include "agent/disks/layout.h"
#include "agent/disks/tables.h"
#include "base/files.h"
#include "base/log.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent::disks {
namespace {

constexpr char kRecoveryHint[] = "; see `mgmt nodes reconfigure --action localdisk-recover`";
constexpr mode_t kEveryoneWrites = 01777;
constexpr mode_t kGroupWrites = 03775;

// Without remedies it is a warning.
v1::Finding DiskFinding(const std::string& code, const std::string& message,
                        const std::vector<v1::Remedy>& remedies = {}) {
  v1::Finding finding;
  finding.set_check("local_disk");
  finding.set_code(code);
  finding.set_severity(remedies.empty() ? v1::Finding::WARNING : v1::Finding::FAULT);
  finding.set_message(OneLine(message, 500));
  for (const v1::Remedy remedy : remedies) finding.add_remedies(remedy);
  return finding;
}

v1::LocalDiskSpec WithDefaults(v1::LocalDiskSpec spec) {
  if (spec.layout().empty()) spec.set_layout("raid0");
  if (spec.path().empty()) spec.set_path("/mnt/localdisk");
  if (spec.filesystem() != "ext4") spec.set_filesystem("xfs");
  return spec;
}

// May hang. The group is given late, since it may not exist until the node has its users.
std::vector<v1::Finding> LookAtMounts(const std::vector<std::string>& points,
                                      const std::string& group) {
  std::vector<v1::Finding> findings;
  for (const std::string& point : points) {
    struct stat folder{};
    struct statvfs system{};
    if (stat(point.c_str(), &folder) != 0 || statvfs(point.c_str(), &system) != 0 ||
        (system.f_flag & ST_RDONLY) != 0) {
      findings.push_back(DiskFinding("broken", point + " takes no writes" + kRecoveryHint,
                                     {v1::REBOOT, v1::REPLACE}));
    } else if (!group.empty() && folder.st_gid == 0 && (folder.st_mode & 07777) == kGroupWrites &&
               !RunDiskTool({"chgrp", "--", group, point}).ok()) {
      findings.push_back(DiskFinding(
          "group", absl::StrCat("there is no group ", group, " to give ", point, " to")));
    }
  }
  return findings;
}

}  // namespace

class Scratch::Keeper {
 public:
  explicit Keeper(Host host) : host_(std::move(host)), record_(host_.dir + "/local-disk") {}

  void SetUp(const v1::LocalDiskSpec& wanted, bool is_new) {
    const std::lock_guard lock(mutex_);
    // An image that was made from a node has that node's record.
    if (is_new) unlink(record_.c_str());
    const absl::StatusOr<std::string> record = ReadFile(record_);
    const bool known = record.ok() && spec_.ParseFromString(*record);
    if (!known) {
      if (!is_new || wanted.layout() == "none" || FindDrives(host_).empty()) return;
      spec_ = WithDefaults(wanted);
    }
    const absl::Status status = Lay(/*first=*/!known);
    // A later start must not hide what steps and jobs have put into the folder meanwhile.
    if (!known && absl::IsNotFound(status) && laid_.points.empty()) unlink(record_.c_str());
  }

  std::vector<v1::Finding> Check() {
    // While the drives are worked on, the last word stands.
    const std::unique_lock lock(mutex_, std::try_to_lock);
    const std::optional now = lock.owns_lock() ? std::optional(Look()) : std::nullopt;
    const std::lock_guard last_lock(last_mutex_);
    if (now) last_ = *now;
    return last_;
  }

  absl::StatusOr<std::string> Rebuild(v1::LocalDiskSpec spec, const std::string& action) {
    const bool recovers = action == "recover";
    if (!recovers && action != "raid0" && action != "raid10") {
      return absl::InvalidArgumentError("the action is not recover, raid0 or raid10");
    }
    const std::lock_guard lock(mutex_);
    if (FindDrives(host_).empty()) return "there is no local NVMe drive";
    spec = WithDefaults(spec);
    if (!recovers) spec.set_layout(action);
    if (recovers && !spec_.layout().empty()) spec.set_layout(spec_.layout());
    if (spec.layout() == "none") return "the layout is none, so there is nothing to recover";
    if (recovers && MendsWithoutWiping(spec)) {
      return absl::StrJoin(laid_.points, ", ") + " works, and nothing was wiped";
    }
    // With `separate`, which may be what the drives have now, each has a folder of its own.
    std::vector<std::string> points = laid_.points;
    const std::string point = MountPointOf(host_, spec);
    points.push_back(point);
    for (size_t i = 1; i < FindDrives(host_).size(); ++i) points.push_back(absl::StrCat(point, i));
    ASSIGN_OR_RETURN(const std::vector<std::string> spared,
                     Wipe(host_, spec, points, recovers ? Reach::kScratch : Reach::kAllDrives));
    spec_ = spec;
    looking_ = {};
    laid_ = {};
    RETURN_IF_ERROR(Lay(/*first=*/true));
    if (laid_.points.empty()) return absl::UnknownError("the wiped drives could not be used");
    return absl::StrCat("rebuilt ", absl::StrJoin(laid_.points, ", "),
                        spared.empty() ? "" : "; left alone: ", absl::StrJoin(spared, ", "));
  }

 private:
  // The record comes first, so that the next agent finishes what this one has begun.
  absl::Status Lay(bool first) {
    Laid laid;
    failure_ = first ? WriteFile(record_, spec_.SerializeAsString()) : absl::OkStatus();
    if (failure_.ok()) failure_ = LayOut(host_, spec_, laid);
    for (const std::string& point : first ? laid.mounted : laid.fresh) {
      chmod(point.c_str(), spec_.group().empty() ? kEveryoneWrites : kGroupWrites);
    }
    laid_ = std::move(laid);
    if (!failure_.ok()) log::Error("no scratch space", {{"cause", failure_.message()}});
    return failure_;
  }

  bool MendsWithoutWiping(const v1::LocalDiskSpec& spec) {
    const auto hangs = [](const v1::Finding& finding) { return finding.code() == "hung"; };
    if (std::ranges::any_of(Look(), hangs)) return false;
    const bool first = access(record_.c_str(), F_OK) != 0;
    if (first || spec_.layout().empty()) spec_ = spec;
    if (!Lay(first).ok()) return false;
    // What the site has mounted there counts too.
    const std::string point = MountPointOf(host_, spec_);
    if (laid_.points.empty() && std::ranges::count(ReadMounts(host_), point, &Mount::point) > 0) {
      laid_.points = {point};
    }
    return !laid_.points.empty() && std::ranges::all_of(Look(), [](const v1::Finding& finding) {
      return finding.remedies().empty();
    });
  }

  std::vector<v1::Finding> Look() {
    std::vector<v1::Finding> findings;
    const std::string cause = absl::StrCat("no scratch space: ", failure_.message());
    if (absl::IsNotFound(failure_)) {
      findings.push_back(DiskFinding("no_tool", cause));
    } else if (absl::IsDataLoss(failure_)) {
      findings.push_back(DiskFinding("broken", cause + kRecoveryHint, {v1::REBOOT, v1::REPLACE}));
    } else if (!failure_.ok()) {
      findings.push_back(DiskFinding("set_up", cause + kRecoveryHint, {v1::REBOOT}));
    }
    if (!laid_.foreign.empty()) {
      findings.push_back(
          DiskFinding("foreign", "not used for scratch, since there is something on it: " +
                                     absl::StrJoin(laid_.foreign, ", ")));
    }
    if (laid_.points.empty()) return findings;
    const std::vector<Mount> mounts = ReadMounts(host_);
    std::vector<std::string> mounted;
    for (const std::string& point : laid_.points) {
      const auto mount = std::ranges::find(mounts, point, &Mount::point);
      if (mount == mounts.end()) {
        findings.push_back(
            DiskFinding("gone", point + " is not mounted" + kRecoveryHint, {v1::REBOOT}));
      } else {
        mounted.push_back(point);
        LookAtArray(*mount, findings);
      }
    }
    LookInside(mounted, findings);
    return findings;
  }

  void LookAtArray(const Mount& mount, std::vector<v1::Finding>& findings) const {
    for (const Array& array : ReadArrays(host_)) {
      const absl::StatusOr<Device> device = FindDevice(host_, array.name);
      if (!device.ok() || device->number != mount.device) continue;
      const std::string name = "the array of " + mount.point;
      if (!array.active) {
        findings.push_back(
            DiskFinding("broken", name + " has failed" + kRecoveryHint, {v1::REBOOT, v1::REPLACE}));
      } else if (array.degraded) {
        findings.push_back(DiskFinding("degraded", name + " has lost a drive"));
      }
    }
  }

  // At most one thread is left hanging.
  void LookInside(const std::vector<std::string>& points, std::vector<v1::Finding>& findings) {
    const bool again = looking_.valid();
    if (!again) {
      std::packaged_task<std::vector<v1::Finding>()> task(
          [points, group = spec_.group()] { return LookAtMounts(points, group); });
      looking_ = task.get_future();
      looking_since_ = std::chrono::steady_clock::now();
      std::thread(std::move(task)).detach();
    }
    if (looking_.wait_for(std::chrono::seconds(again ? 0 : 5)) == std::future_status::ready) {
      for (const v1::Finding& finding : looking_.get()) findings.push_back(finding);
    } else if (std::chrono::steady_clock::now() - looking_since_ >= std::chrono::minutes(1)) {
      findings.push_back(DiskFinding("hung", laid_.points[0] + " does not answer" + kRecoveryHint,
                                     {v1::REBOOT, v1::REPLACE}));
    } else {
      // A machine under a heavy job can stall for seconds.
      findings.push_back(DiskFinding("slow", laid_.points[0] + " is slow to answer"));
    }
  }

  const Host host_;
  // The spec that this host was set up with.
  const std::string record_;
  std::mutex mutex_;
  // Guarded by mutex_.
  v1::LocalDiskSpec spec_;
  Laid laid_;
  absl::Status failure_;
  std::future<std::vector<v1::Finding>> looking_;
  std::chrono::steady_clock::time_point looking_since_;
  std::mutex last_mutex_;
  // Guarded by last_mutex_.
  std::vector<v1::Finding> last_;
};

Scratch::Scratch(Host host) : keeper_(std::make_unique<Keeper>(std::move(host))) {}

Scratch::~Scratch() = default;

void Scratch::SetUp(const v1::LocalDiskSpec& spec, bool is_new) { keeper_->SetUp(spec, is_new); }

std::vector<v1::Finding> Scratch::Check() { return keeper_->Check(); }

absl::StatusOr<std::string> Scratch::Rebuild(const v1::LocalDiskSpec& spec,
                                             const std::string& action) {
  return keeper_->Rebuild(spec, action);
}

}  // namespace mgmt::agent::disks
