// tests/data/every-slurm-parameter.yaml, ready to apply.
#pragma once

#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "tests/support/testing.h"

namespace mgmt::testing {

inline constexpr char kEveryPassword[] = R"(open #sesame\1)";

// Writes its sources into `dir`. `release` is such as "22.05".
inline std::string EveryParameter(const std::string& dir, const std::string& release) {
  const std::pair<const char*, const char*> sources[] = {
      {"settings", "# A comment\nKillWait=40\nMinJobAge=301 WaitTime=2\n"},
      {"nodes", "NodeName=extra NodeAddr=127.0.0.14 \\\n  Procs=3\n"},
      {"partitions", "PartitionName=extra Nodes=extra\n"},
      {"switches", "SwitchName=leaf2 Nodes=extra\n"},
      {"greses", "NodeName=fat2 Name=gpu Type=a100 File=/dev/nvidia[0-1]\n"},
      {"cgroups", "ConstrainCores=no\nIgnoreSystemd=yes\n"},
      {"containers", "RunTimeKill=\"echo old\"\n"},
      {"filter.lua", "-- a filter\n"},
      {"password", kEveryPassword}};
  for (const auto& [name, text] : sources) Must(WriteFile(dir + "/" + name, text));
  std::string file;
  const std::string all = Must(ReadFile(DataFile("every-slurm-parameter.yaml")));
  for (const absl::string_view line : absl::StrSplit(all, '\n')) {
    const std::pair<std::string, std::string> parts = absl::StrSplit(line, "  # from ");
    if (parts.second <= release) absl::StrAppend(&file, parts.first, "\n");
  }
  return absl::StrReplaceAll(file, {{"$DIR", dir}});
}

}  // namespace mgmt::testing
