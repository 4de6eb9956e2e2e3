// NCCL's settings, Enroot, Pyxis, Spack and the folder for jobs' scratch space.
#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/config/setup/steps.h"
#include "daemon/setup/compile.h"

namespace mgmt::setup {
namespace {

constexpr char kInstallerHead[] = R"sh(#!/bin/sh
set -eu
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 755 "$work"

# Copies a URL or a path into the work folder.
fetch() {
  case $1 in
    /*) cp -- "$1" "$work/${2:-${1##*/}}" ;;
    *) curl --fail --silent --show-error --location --globoff --retry 5 \
         --output "$work/${2:-${1##*/}}" -- "$1" ;;
  esac
}

# Installs those of the package files that are of this system's kind.
install_files() {
  kind=rpm
  if [ -e /etc/debian_version ]; then kind=deb; fi
  for file in "$@"; do
    case $file in *."$kind") fetch "$file" ;; esac
  done
  set -- "$work"/*."$kind"
  if [ ! -e "$1" ]; then
    echo "none of the packages is a .$kind file" >&2
    exit 1
  elif [ "$kind" = rpm ]; then
    dnf install -y "$@"
  else
    export DEBIAN_FRONTEND=noninteractive
    set -- -y -o DPkg::Lock::Timeout=300 -o Dpkg::Options::=--force-confold "$@"
    apt-get install "$@" || { apt-get update && apt-get install "$@"; }
  fi
}
)sh";

constexpr char kInstallEnroot[] = R"sh(
if [ $# -eq 0 ] && [ -e /etc/debian_version ]; then
  ending=_$VERSION-1_$(dpkg --print-architecture).deb
else
  ending=-$VERSION-1.el8.$(uname -m).rpm
fi
if [ $# -eq 0 ]; then
  set -- "$BASE_URL/v$VERSION/enroot$ending" "$BASE_URL/v$VERSION/enroot+caps$ending"
fi
install_files "$@"
)sh";

constexpr char kInstallPyxis[] = R"sh(
if ! command -v enroot >/dev/null; then
  echo "Pyxis needs Enroot: put an enroot step before this one" >&2
  exit 1
fi
if [ $# -gt 0 ]; then
  install_files "$@"
  read -r _ built _ </usr/share/pyxis/pyxis.conf
else
  fetch "$ARCHIVE" sources
  tar --extract --no-same-owner --strip-components=1 --file "$work/sources" --directory "$work"
  # A plugin works only with the Slurm whose headers it was built with.
  srun=$(readlink -f "$(command -v srun)")
  CPATH=${srun%/*/*}/include make -C "$work" spank_pyxis.so
  built=$work/spank_pyxis.so
fi
# Running jobs keep the file that they have loaded.
install -D -m 644 "$built" "$PLUGIN.new"
mv "$PLUGIN.new" "$PLUGIN"
)sh";

// On a shared file system many nodes do this at once, and the first to finish wins.
constexpr char kInstallSpack[] = R"sh(#!/bin/sh
set -eu
if [ -x "$FOLDER/bin/spack" ]; then
  echo "$FOLDER has a Spack already, which stays as it is"
  exit 0
fi
mkdir -p "$(dirname "$FOLDER")"
work=$(mktemp -d "$FOLDER.XXXXXX")
trap 'rm -rf "$work"' EXIT
git clone --quiet --depth 1 --branch "$VERSION" -- "$REPOSITORY" "$work"
chmod 755 "$work"
mv -T "$work" "$FOLDER" || [ -x "$FOLDER/bin/spack" ]
)sh";

// Empty without settings.
std::string SettingsText(Variables settings,
                         const google::protobuf::RepeatedPtrField<v1::StepSpec::Pair>& overrides,
                         const char* separator) {
  for (const v1::StepSpec::Pair& pair : overrides) {
    std::erase_if(settings, [&](const auto& setting) { return setting.first == pair.key(); });
    if (!pair.value().empty()) settings.emplace_back(pair.key(), pair.value());
  }
  if (settings.empty()) return "";
  return absl::StrCat(absl::StrJoin(settings, "\n", absl::PairFormatter(separator)), "\n");
}

void AddFolder(v1::HostStep& step, const std::string& path, uint32_t mode) {
  v1::HostAction::Folder& folder = *step.add_actions()->mutable_folder();
  folder.set_path(path);
  folder.set_mode(mode);
}

void AddEnroot(const v1::StepSpec::Enroot& enroot, v1::HostStep& step) {
  *AddScript(step, absl::StrCat(kInstallerHead, kInstallEnroot),
             {{"VERSION", enroot.version()}, {"BASE_URL", enroot.base_url()}})
       .mutable_arguments() = enroot.packages();
  Variables settings = {{"ENROOT_ROOTFS_WRITABLE", "yes"}, {"ENROOT_SQUASH_OPTIONS", "-b 262144"}};
  // Each user makes a folder of their own in these, so nobody runs layers that another has cached.
  for (const auto& [key, name] : Variables{{"ENROOT_RUNTIME_PATH", "runtime"},
                                           {"ENROOT_DATA_PATH", "data"},
                                           {"ENROOT_CACHE_PATH", "cache"},
                                           {"ENROOT_TEMP_PATH", "tmp"}}) {
    const std::string folder = absl::StrCat(enroot.path(), "/enroot_", name);
    AddFolder(step, folder, 01777);
    settings.emplace_back(key, name == "tmp" ? folder : folder + "/user-$(id -u)");
  }
  AddFile(step, config::kEnrootConf, SettingsText(settings, enroot.settings(), " "));
}

void AddPyxis(const v1::StepSpec::Pyxis& pyxis, v1::HostStep& step) {
  if (pyxis.packages().empty()) {
    v1::HostAction::Packages& tools = *step.add_actions()->mutable_packages();
    for (const char* name : {"gcc", "make", "tar"}) tools.add_names(name);
    tools.add_deb_names("libc6-dev");
  }
  *AddScript(step, absl::StrCat(kInstallerHead, kInstallPyxis),
             {{"ARCHIVE", pyxis.archive()}, {"PLUGIN", config::kPyxisPlugin}})
       .mutable_arguments() = pyxis.packages();
}

void AddSpack(const v1::StepSpec::Spack& spack, v1::HostStep& step) {
  v1::HostAction::Packages& tools = *step.add_actions()->mutable_packages();
  for (const char* name : {"git", "gcc", "make", "patch", "python3"}) tools.add_names(name);
  tools.add_deb_names("g++");
  tools.add_rpm_names("gcc-c++");
  AddScript(
      step, kInstallSpack,
      {{"FOLDER", spack.path()}, {"REPOSITORY", spack.repository()}, {"VERSION", spack.version()}});
  AddFile(step, config::kSpackProfile,
          absl::StrCat("export SPACK_ROOT=", spack.path(),
                       "\nif [ -r \"$SPACK_ROOT/share/spack/setup-env.sh\" ]; then\n"
                       "  . \"$SPACK_ROOT/share/spack/setup-env.sh\"\nfi\n"));
}

}  // namespace

void AddBuiltInActions(const v1::StepSpec& spec, const Host& host, v1::HostStep& step) {
  if (spec.has_nccl()) {
    std::string text =
        SettingsText(config::NcclSettingsOf(host.shape), spec.nccl().settings(), "=");
    if (!text.empty()) AddFile(step, config::kNcclConf, std::move(text));
    step.set_live(true);
  }
  if (spec.has_enroot()) AddEnroot(spec.enroot(), step);
  if (spec.has_pyxis()) AddPyxis(spec.pyxis(), step);
  if (spec.has_spack()) AddSpack(spec.spack(), step);
  if (spec.has_job_scratch() && host.role == Host::Role::kCompute) {
    AddFolder(step, spec.job_scratch().path(), 0755);
    // A local disk may come back empty.
    step.set_every_boot(true);
  }
}

}  // namespace mgmt::setup
