#include "providers/slurm/roles/versions.h"

#include <cstdio>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "providers/slurm/commands.h"

namespace mgmt::slurm::roles {
namespace {

std::optional<Version> NumbersOf(const std::string& text) {
  Version version;
  const int found =
      sscanf(text.c_str(), "%2d.%2d.%4d", &version.year, &version.month, &version.patch);
  return found == 3 ? std::optional(version) : std::nullopt;
}

// Releases came every nine months, and since 23.11 come every six.
Version ReleaseBefore(Version release) {
  const int gap = Version{release.year, release.month} > Version{23, 11} ? 6 : 9;
  const int months = release.year * 12 + release.month - gap;
  return {months / 12, months % 12};
}

Version OldestBefore(Version version) {
  const Version second = ReleaseBefore(ReleaseBefore(version));
  return version >= Version{24, 11} ? ReleaseBefore(second) : second;
}

}  // namespace

Method MethodOf(const v1::SlurmSpec& spec) {
  if (spec.install_method() == "none") return Method::kNone;
  if (spec.install_method() == "source") return Method::kSource;
  if (!spec.install_method().empty() || !spec.repo_baseurl().empty() ||
      !spec.package_ensure().empty()) {
    return Method::kPackage;
  }
  return spec.version().empty() ? Method::kNone : Method::kSource;
}

std::string DeclaredVersion(const v1::SlurmSpec& spec) {
  const Method method = MethodOf(spec);
  if (method == Method::kNone) return "";
  const std::string& ensure = spec.package_ensure();
  const bool pins = method == Method::kPackage && !ensure.empty() && absl::ascii_isdigit(ensure[0]);
  return pins ? ensure : spec.version();
}

std::string OldestReleaseBefore(const std::string& version) {
  const std::optional<Version> numbers = NumbersOf(version);
  if (!numbers) return "";
  const Version oldest = OldestBefore(*numbers);
  return absl::StrFormat("%02d.%02d", oldest.year, oldest.month);
}

absl::Status CheckUpgrade(const std::string& from, const std::string& to) {
  const std::optional<Version> old = NumbersOf(from);
  const std::optional<Version> wanted = NumbersOf(to);
  if (!old || !wanted) return absl::OkStatus();
  if (*wanted < *old) {
    return absl::InvalidArgumentError(absl::StrCat(
        "Slurm ", from, " runs, and ", to, " is a downgrade, which Slurm does not support"));
  }
  if (*old >= OldestBefore(*wanted)) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("Slurm ", from, " runs, and ", to,
                                                 " can only follow ", OldestReleaseBefore(to),
                                                 " or later; upgrade in steps"));
}

}  // namespace mgmt::slurm::roles
