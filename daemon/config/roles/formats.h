// What the values of the roles' keys look like. They end up in units, fstab and other system files,
// so none of these lets through a quote, a line break or anything that those would expand.
#pragma once

#include "daemon/config/checks.h"

namespace mgmt::config::roles {

inline constexpr Format kPlainPath{
    R"((/(?!\.\.?(/|$))[A-Za-z0-9_.+@-]+)+/?)",
    "an absolute path of letters, digits and _.+@- without . or .. as a part"};
inline constexpr Format kScriptPath{
    R"((/(?!\.\.?(/|$))[A-Za-z0-9_.+@-]+)*/[A-Za-z0-9_.+@*-]*[A-Za-z0-9_*])",
    "an absolute path of letters, digits and _.+@-, with * only in its last part"};
inline constexpr Format kAccountName{"[a-z_][a-z0-9_.-]*", "the name of a user or group", 32};
inline constexpr Format kUserComment{"[ -9;-~]*", "a line of ASCII without ':'"};
inline constexpr Format kRelease{R"([0-9]{2}\.[0-9]{2}\.[0-9]{1,3}(-[A-Za-z0-9.+~]+)?)",
                                 "a version of Slurm such as 24.11.5"};
inline constexpr Format kSlurmEnsure{
    R"(present|installed|[0-9]{2}\.[0-9]{2}\.[0-9]{1,3}(-[A-Za-z0-9.+~]+)?)",
    "present, or a version such as 24.11.5 or 24.11.5-1"};
inline constexpr Format kPluginEnsure{"present|installed|latest|[0-9][A-Za-z0-9.+~:-]*",
                                      "present, latest or a version"};
inline constexpr Format kPackageName{"[A-Za-z0-9][A-Za-z0-9_.+-]*", "the name of a package"};
inline constexpr Format kDownloadUrl{"(https?://[A-Za-z0-9.:-]+|file://)(/[A-Za-z0-9_.~%+=/$:-]*)?",
                                     "an http, https or file URL without a password or a query",
                                     1000};
inline constexpr Format kSha256{"[0-9A-Fa-f]{64}", "a SHA-256 in hexadecimal"};
inline constexpr Format kConfigureFlag{
    "(--[a-z]|[A-Z_]+=)[ -~]*", "one argument of ./configure, such as --with-pmix=/opt/pmix"};
inline constexpr Format kDaemonOptions{"-[A-Za-z0-9 _.,:=/+@-]*",
                                       "options made of letters, digits, spaces and _.,:=/+@-"};
inline constexpr Format kLimitValue{
    "([0-9]{1,19}|[0-9]{1,10}[KMG]|[0-9]{1,7}T|infinity)"
    "(:([0-9]{1,19}|[0-9]{1,10}[KMG]|[0-9]{1,7}T|infinity))?",
    "a limit such as 8192, 16G, infinity or 1024:4096"};
inline constexpr Format kUnitValue{"-?[A-Za-z0-9]+%?", "a number, perhaps with a unit"};
inline constexpr Format kNfsExport{"[A-Za-z0-9][A-Za-z0-9.-]*:/[A-Za-z0-9_.+@/-]*",
                                   "an export such as 172.16.0.9:/slurm"};
inline constexpr Format kMountOptions{"[a-z_][A-Za-z0-9_.,:=-]*", "a list of mount options"};
inline constexpr Format kSqlWord{"[A-Za-z0-9_]+", "a name such as utf8mb4", 64};
inline constexpr Format kListenAddress{"[A-Za-z0-9][A-Za-z0-9.-]*",
                                       "a host's name or IPv4 address"};
inline constexpr Format kBacklog{"false|[1-9][0-9]{0,8}", "a number above 0, or false"};
inline constexpr Format kVariableName{"[A-Za-z_][A-Za-z0-9_]*", "the name of a variable"};

}  // namespace mgmt::config::roles
