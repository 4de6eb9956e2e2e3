#include "agent/login.h"

#include <unistd.h>

#include <filesystem>

#include "base/digest.h"
#include "base/files.h"
#include "base/shell.h"
#include "base/status.h"

namespace mgmt::agent {
namespace {

// Takes the place of a file or link, but not of a folder that has content.
absl::Status PointLink(const std::filesystem::path& link, const std::string& target) {
  std::error_code no_link;
  if (std::filesystem::read_symlink(link, no_link) == target) return absl::OkStatus();
  RETURN_IF_ERROR(MakeDirectories(link.parent_path()));
  std::remove(link.c_str());
  if (symlink(target.c_str(), link.c_str()) == 0) return absl::OkStatus();
  return SystemError("cannot make the link " + link.string());
}

}  // namespace

std::string ClientDigest(const std::string& dir) {
  const absl::StatusOr<std::string> program = ReadFile(dir + "/mgmt");
  return program.ok() ? Sha256Hex(*program) : "";
}

// The link comes first, because the program's digest tells the daemon that all is done.
absl::Status InstallClient(const std::string& dir, const std::string& root,
                           const std::string& program) {
  RETURN_IF_ERROR(PointLink(std::filesystem::path(root) / "usr/local/bin/mgmt", dir + "/mgmt"));
  return WriteFile(dir + "/mgmt", program, 0755);
}

// Slurm looks in /run/slurm/conf when it has no file of its own, whatever prefix it was built with.
// The variable also wins over a file that the image came with.
absl::Status PublishSlurmConf(const std::string& conf_dir, const std::string& root) {
  const std::filesystem::path top(root);
  RETURN_IF_ERROR(MakeDirectories(top / "etc/profile.d"));
  RETURN_IF_ERROR(WriteFile(top / "etc/profile.d/mgmt.sh",
                            absl::StrCat("# Written by mgmt-agent.\nexport SLURM_CONF=",
                                         ShellQuoted(conf_dir + "/slurm.conf"), "\n")));
  return LinkSlurmConf(conf_dir, root);
}

absl::Status LinkSlurmConf(const std::string& conf_dir, const std::string& root) {
  return PointLink(std::filesystem::path(root) / "run/slurm/conf", conf_dir);
}

}  // namespace mgmt::agent
