// Turns the section `slurm` into Slurm's files. Only what is declared is rendered.
//
// `site` has passed CheckSlurm. `own` is the slurm.conf that the site keeps, and has no statements
// where the file is rendered whole. An INVALID_ARGUMENT starts with the path of the key at fault,
// as in "slurm.partitions.batch.max_time: ", which config::LocateSlurmKeys turns into a line.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "mgmt/v1/cluster_file.pb.h"
#include "mgmt/v1/settings.pb.h"
#include "providers/slurm/commands.h"
#include "providers/slurm/conf_file.h"

namespace mgmt::slurm {

struct DeclaredConf {
  // Settings, then nodes, nodesets, partitions and down nodes. Their `where` is such a path.
  std::vector<Statement> statements;
  // What the administrator should know, such as each of slurm.fixed_lines that won.
  std::vector<std::string> notes;
};

// The lines for slurm.conf, to follow those of `own`. Refuses what this Slurm does not know, and a
// line that could not override the site's.
absl::StatusOr<DeclaredConf> RenderSlurmConf(const v1::Site& site,
                                             const v1::SlurmSettings& settings, Version version,
                                             const SiteConf& own);

struct DeclaredFile {
  std::string path;
  std::string content;
  mode_t mode = 0644;
  // Empty means root.
  std::string owner;
  bool secret = false;
  // `content` with any secret blanked, for diffs.
  std::string shown;
};

// The other files in the folder of slurm.conf, by path. Reads the database's password.
absl::StatusOr<std::vector<DeclaredFile>> RenderSlurmFiles(const v1::Site& site,
                                                           const v1::SlurmSettings& settings,
                                                           Version version, const SiteConf& own);

// Any text of slurmdbd.conf, a site's own too, with the password blanked.
std::string WithoutPasswords(absl::string_view text);

// The prolog, epilog, task and health scripts that have a source.
std::vector<DeclaredFile> RenderSlurmScripts(const v1::Site& site);

// What the section and slurm.fixed_lines give a key of slurm.conf, such as StateSaveLocation, or of
// slurmdbd.conf, such as StorageLoc. Empty when they give it nothing. It is never a secret.
std::string DeclaredSetting(const v1::Site& site, const v1::SlurmSettings& settings,
                            absl::string_view key);
std::string DeclaredDbdSetting(const v1::Site& site, const v1::SlurmSettings& settings,
                               absl::string_view key);

}  // namespace mgmt::slurm
