#include "client/retired.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"

namespace mgmt::client {
namespace {

struct Retired {
  const char* name;
  const char* advice;
};

constexpr char kWhichChecks[] = "the cluster file's `health` says which checks run";
constexpr char kHowOften[] = "set `health.active_hours` in the cluster file";

// Without "--" or "--no-".
constexpr Retired kRetiredFlags[] = {
    {"config", "mgmt has no settings file; name another daemon with --socket"},
    {"debug", "see `mgmt events` and the log of mgmtd"},
    {"clush-parallel-executions", "`mgmt nodes exec` runs through the nodes' agents, not over SSH"},
    {"active-healthchecks", kWhichChecks},
    {"active-healthchecks-frequency", kHowOften},
    {"multi-nodes-healthchecks", kWhichChecks},
    {"multi-nodes-healthchecks-frequency", kHowOften},
    {"manage-hosts", "agents always keep the hosts files; the cluster file's `dns` adds a zone"},
};

// A command comes before its group.
constexpr Retired kRetiredCommands[] = {
    {"services scan-queue", "mgmtd follows the cloud by itself; see `mgmt events`"},
    {"services update-metadata", "agents report each node's facts; see `mgmt nodes get`"},
    {"services ansible", "agents set nodes up; run your own steps with `mgmt nodes exec`"},
    {"services scan-host-api", "see `mgmt capacity` and `mgmt fabrics list` for free hosts"},
    {"services active-hc", "mgmtd schedules these; or `mgmt nodes healthchecks --type active`"},
    {"services multi-node-hc",
     "mgmtd schedules these; or `mgmt nodes healthchecks --type multi-node`"},
    {"services init", "mgmtd keeps GRES and the topology current; see `mgmt status`"},
    {"services", "mgmtd does this work all the time; see `mgmt status` and `mgmt diff`"},
    {"database create", "mgmtd makes its database when it starts"},
    {"database add", "launch nodes with `mgmt clusters add node`, or take over with `mgmt adopt`"},
    {"database update", "fields follow the cloud and the nodes; declare changes with `mgmt apply`"},
    {"database delete", "a node's record goes with its instance; see `mgmt nodes terminate`"},
    {"database scan-vcn", "`mgmt diff` compares with the cloud, and `mgmt adopt` takes nodes over"},
    {"database fn-invoke", "mgmtd lists the cloud by itself; `mgmt diff` shows what differs"},
};

}  // namespace

std::string AdviceOnFlag(absl::string_view word) {
  word = word.substr(0, word.find('='));
  const std::string dashed = absl::StrReplaceAll(word, {{"_", "-"}});
  absl::string_view name = dashed;
  if (!absl::ConsumePrefix(&name, "--")) return "";
  absl::ConsumePrefix(&name, "no-");
  for (const Retired& flag : kRetiredFlags) {
    if (name == flag.name) return absl::StrCat("leave out oci-hpc's ", word, ": ", flag.advice);
  }
  return "";
}

std::string AdviceOnCommand(const Words& words) {
  if (words.empty()) return "";
  const std::string both = words.size() > 1 ? words[0] + " " + words[1] : "";
  for (const Retired& command : kRetiredCommands) {
    if (both == command.name || words[0] == command.name) {
      return absl::StrCat("oci-hpc's `", command.name, "` does not exist here: ", command.advice);
    }
  }
  return "";
}

}  // namespace mgmt::client
