// Loop devices that pass for NVMe drives. The agent sees a device folder and a sysfs that have no
// others, and mounts in a namespace of this process's own.
#pragma once

#include <fcntl.h>
#include <linux/loop.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "agent/disks/scratch.h"
#include "base/files.h"
#include "base/process.h"
#include "tests/support/testing.h"

namespace mgmt::agent::disks {

using testing::Must;

// For a kernel without md. The array is one more loop device, and members get a real superblock.
inline constexpr char kMdadmStandIn[] = R"sh(
holders() { echo "$HERE/sys/dev/block/$(stat -L -c %Hr:%Lr "$1")/holders"; }
mode=$1
shift 2
if [ "$mode" = --stop ]; then
  rm "$HERE"/sys/dev/block/*/holders/md127 "$HERE/dev/md127" "$HERE/proc/mdstat"
  exit
fi
[ ! -e "$HERE/array-is-dead" ] || [ "$mode" = --create ] || exit 1
for word; do
  case $word in
    --name=*) name=${word#*=} ;;
    /*)
      [ "$mode" != --create ] || {
        printf '\374N+\251\1'; head -c 27 /dev/zero; printf "any:$name"
        head -c $((108 - ${#name})) /dev/zero; printf '\10'; head -c 3951 /dev/zero
      } | dd of="$word" bs=4096 seek=1 iflag=fullblock conv=notrunc,fsync status=none
      mkdir -p "$(holders "$word")"
      touch "$(holders "$word")/md127"
      members="$members ${word##*/}[0]"
  esac
done
ln -s array "$HERE/dev/md127"
echo "md127 : active raid0$members" >"$HERE/proc/mdstat"
)sh";

// The real one wants the kernel's names, and its array then gets a node in the agent's folder.
inline constexpr char kRealMdadm[] = R"sh(
for word; do
  shift
  case $word in
    "$HERE"/dev/md/*) word=/dev/md/${HERE##*/} ;;
    "$HERE"/dev/*) word=/dev/$(basename "$(readlink "/sys/dev/block/$(stat -L -c %Hr:%Lr "$word")")") ;;
  esac
  set -- "$@" "$word"
done
rm -f "$HERE"/dev/md*
PATH=/usr/sbin:/sbin:/usr/bin mdadm "$@"
for drive in "$HERE"/dev/nvme*; do
  for array in /sys/dev/block/$(stat -L -c %Hr:%Lr "$drive")/holders/md*; do
    node=$HERE/dev/${array##*/}
    [ ! -e "$array" ] || [ -e "$node" ] || mknod "$node" b $(tr : ' ' <"$array/dev")
  done
done
)sh";

class DiskRig {
 public:
  // Says so if the test cannot run here.
  static bool CanRun() {
    const bool can = access("/dev/loop-control", W_OK) == 0 && unshare(CLONE_NEWNS) == 0 &&
                     mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) == 0;
    if (!can) WARN("skipped: loop devices and mounts take root");
    return can;
  }

  explicit DiskRig(bool real_md = false) : old_path_(getenv("PATH")), real_md_(real_md) {
    // Everything goes with this mount, and /tmp may not allow devices.
    REQUIRE(mount("tmpfs", dir.path().c_str(), "tmpfs", 0, nullptr) == 0);
    for (const char* folder : {"agent", "root", "dev", "bin", "proc", "sys/class/nvme"}) {
      Must(MakeDirectories(dir / folder));
    }
    std::filesystem::create_symlink("/proc/self", dir / "proc/self");
    if (real_md) {
      std::filesystem::create_symlink("/proc/mdstat", dir / "proc/mdstat");
      std::filesystem::create_symlink("/sys/dev", dir / "sys/dev");
    }
    Must(WriteFile(
        dir / "bin/mdadm",
        absl::StrCat("#!/bin/sh -e\nHERE=", dir.path().string(),
                     "\necho \"$*\" >>$HERE/mdadm.calls", real_md ? kRealMdadm : kMdadmStandIn),
        0755));
    setenv("PATH", (dir / "bin:/usr/sbin:/sbin:/usr/bin:/bin").c_str(), 1);
    spec.set_filesystem("ext4");
  }

  ~DiskRig() {
    if (real_md_) {
      umount2(point.c_str(), 0);
      Run({.argv = {"sh", "-c", "mdadm --stop " + dir / "dev/md[0-9]*"}}).IgnoreError();
    }
    umount2(dir.path().c_str(), MNT_DETACH);
    setenv("PATH", old_path_.c_str(), 1);
  }

  // The kernel detaches it when its last user has gone, even if the test is killed.
  void AddDevice(const std::string& name, off_t megabytes = 32) {
    const Fd file(open((dir / (name + ".img")).c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    REQUIRE(ftruncate(file.get(), megabytes << 20) == 0);
    const Fd control(open("/dev/loop-control", O_RDWR | O_CLOEXEC));
    loop_config config{.fd = static_cast<uint32_t>(file.get())};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR;
    const std::string node = dir / ("dev/" + name);
    // Another test may take the same free device first.
    REQUIRE(testing::Eventually([&] {
      const int number = ioctl(control.get(), LOOP_CTL_GET_FREE);
      unsigned high = 0;
      unsigned low = 0;
      sscanf(ReadFile(absl::StrCat("/sys/block/loop", number, "/dev")).value_or("").c_str(),
             "%u:%u", &high, &low);
      unlink(node.c_str());
      if (high == 0 || mknod(node.c_str(), S_IFBLK | 0600, makedev(high, low)) != 0) return false;
      Fd loop(open(node.c_str(), O_RDWR | O_CLOEXEC));
      if (ioctl(loop.get(), LOOP_CONFIGURE, &config) != 0) return false;
      loops_.push_back(std::move(loop));
      return true;
    }));
  }

  // Its name is nvme<number>n1.
  void AddDrive(int number, const std::string& model = "INTEL SSDPF2KX038T1S",
                const std::string& transport = "pcie", off_t megabytes = 32) {
    const std::string controller = dir / absl::StrCat("sys/class/nvme/nvme", number);
    Must(MakeDirectories(absl::StrCat(controller, "/nvme", number, "n1")));
    Must(WriteFile(controller + "/model", model + "\n"));
    Must(WriteFile(controller + "/transport", transport + "\n"));
    AddDevice(absl::StrCat("nvme", number, "n1"), megabytes);
  }

  // In the rig's folder.
  std::string Shell(const std::string& script) const {
    return std::string(absl::StripAsciiWhitespace(Must(RunChecked(
        {.argv = {"sh", "-ec", absl::StrCat("cd ", dir.path().string(), "; ", script)}}))));
  }

  // What a new agent finds, such as "gone REBOOT; foreign".
  std::string Start(bool is_new) {
    scratch = std::make_unique<Scratch>(host);
    scratch->SetUp(spec, is_new);
    return Findings();
  }

  // One that is only slow says nothing yet.
  std::string Findings() const {
    std::string text;
    testing::Eventually([&] {
      text = absl::StrJoin(scratch->Check(), "; ", [](std::string* out, const v1::Finding& one) {
        *out += one.code();
        for (const int remedy : one.remedies()) *out += " " + v1::Remedy_Name(remedy);
      });
      return !absl::StrContains(text, "slow") && !absl::StrContains(text, "hung");
    });
    return text;
  }

  std::string Rebuild(const std::string& action) const {
    const absl::StatusOr<std::string> done = scratch->Rebuild(spec, action);
    return done.ok() ? *done : absl::StrCat("refused: ", done.status().message());
  }

  bool HasFile(const std::string& name) const {
    return std::filesystem::exists(point + "/" + name);
  }

  testing::TempDir dir;
  const Host host{dir / "agent", dir / "root", dir / "sys", dir / "proc", dir / "dev"};
  const std::string point = dir / "root/mnt/localdisk";
  v1::LocalDiskSpec spec;
  std::unique_ptr<Scratch> scratch;

 private:
  const std::string old_path_;
  const bool real_md_;
  std::vector<Fd> loops_;
};

}  // namespace mgmt::agent::disks
