// A sandbox whose steps a test changes.
#pragma once

#include <string>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::testing {

// The permanent types plain and broken in the queue fixed, the on-demand types od and slow in
// queues of their names, and the login type door. It has no cluster yet.
inline std::string SetupFleetText() {
  const Keys permanent = {{"permanent", "true"}};
  std::string text =
      ClusterText({{"fixed", {CpuType("plain", 4, permanent), CpuType("broken", 1, permanent)}},
                   {"od", {CpuType("od", 2)}},
                   {"slow", {CpuType("slow", 1)}}});
  text += "login:\n  - name: door\n";
  for (const auto& [key, value] : CpuType("door", 1, permanent)) {
    if (key != "name") absl::StrAppend(&text, "    ", key, ": ", value, "\n");
  }
  return text;
}

class SetupSite : public Sandbox {
 public:
  SetupSite() : Sandbox({.cluster = SetupFleetText(), .idle_seconds = 600}) {}

  // @/ stands for the test's own folder.
  std::string Filled(const std::string& text) const {
    return absl::StrReplaceAll(text, {{"@/", Path("")}});
  }
  // Must succeed. Returns all that it printed.
  std::string Declare(const std::string& sections) const {
    const Output applied = Apply(Filled(sections), {"--prune", "--no-wait"});
    CAPTURE(applied.out, applied.err);
    REQUIRE(applied.exit_code == 0);
    return applied.out + applied.err;
  }
  // `mgmt` with the words of `line`.
  Output Try(const std::string& line) const { return Exec(absl::StrSplit("mgmt " + line, ' ')); }
  // The hosts on which the step is in the state.
  std::string HostsIn(const std::string& step, const std::string& state) const {
    const Json status = Mgmt({"setup", "status"});
    for (const Json& row : status.at("steps")) {
      if (row.at("step") == step && row.at("state") == state) return row.at("nodeset");
    }
    return "";
  }
  void AwaitHosts(const std::string& step, const std::string& state,
                  const std::string& hosts) const {
    const bool reached = Eventually([&] { return HostsIn(step, state) == hosts; }, kPatience);
    CAPTURE(step, state, hosts, Try("setup status").out);
    REQUIRE(reached);
  }
};

}  // namespace mgmt::testing
