#include "tests/scenarios/permanent.h"

#include "absl/strings/str_split.h"

namespace mgmt::testing {

bool TakesPermanentNodes(const Sandbox& box) {
  if (!box.has_namespaces()) WARN("skipped: permanent nodes need namespaces");
  return box.has_namespaces();
}

std::string SlurmRelease(const Sandbox& box) {
  const std::string version = box.Run({"slurmctld", "-V"});
  return version.substr(version.find(' ') + 1, sizeof "22.05" - 1);
}

Words NodesOfJob(const Sandbox& box, const std::string& job) {
  return absl::StrSplit(box.Run({"scontrol", "show", "hostnames", box.JobField(job, "NodeList")}),
                        '\n');
}

std::multimap<std::string, std::string> ZoneRecords(const Sandbox& box) {
  std::multimap<std::string, std::string> records;
  const Json resources = permanent::CloudResources(box);
  for (const Json& record : resources.at("dnsRecords")) {
    records.emplace(record.at("domain").get<std::string>(), record.at("rdata").get<std::string>());
  }
  return records;
}

}  // namespace mgmt::testing
