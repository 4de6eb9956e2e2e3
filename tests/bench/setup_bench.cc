// How soon a change of the cluster file is live.
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "tests/bench/report.h"
#include "tests/fixture/sandbox.h"

namespace mgmt::bench {
namespace {

constexpr int kChangeRuns = 5;

// Timed by the shell that runs it inside the sandbox.
absl::Duration TimeScript(const testing::Sandbox& box, const std::string& script) {
  const std::string took = box.Run({"bash", "-ec",
                                    absl::StrCat("start=${EPOCHREALTIME/.}\n{\n", script,
                                                 "\n} >&2\necho $((${EPOCHREALTIME/.} - start))")});
  return absl::Microseconds(std::stoll(took));
}

TEST_CASE("A changed file reaches 200 nodes", "[site]") {
  if (!testing::CanIsolate()) return;
  const char* fewer = std::getenv("MGMT_BENCH_NODES");
  const int nodes = fewer ? std::stoi(fewer) : 200;
  const int for_ansible = std::min(nodes, 20);
  const testing::Keys pool = {
      {"permanent", "true"}, {"stand_alone", "false"}, {"private_subnet", "172.16.0.0/16"}};
  const testing::Sandbox box(
      {.cluster = testing::ClusterText({{"compute", {testing::CpuType("pooled", 0, pool)}}})});
  const std::string file = absl::StrFormat(
      "clusters: [{name: work, instance_type: pooled, size: %d}]\n"
      "setup: [{name: motd, file: {path: /etc/motd, source: %s}}]\n",
      nodes, box.Write("motd", "first"));
  REQUIRE(box.Apply(file, {"--no-wait"}).exit_code == 0);
  REQUIRE(box.Exec({"mgmt", "wait"}, absl::Minutes(10)).exit_code == 0);
  // The machines have no sshd, so Ansible is spared its connections, and writes one file for each.
  box.Write("hosts.ini", absl::StrFormat("node[1:%d] ansible_connection=local "
                                         "ansible_python_interpreter=/usr/bin/python3\n",
                                         for_ansible));
  box.Shell("chmod 644 hosts.ini");
  Samples ours;
  Samples theirs;
  for (int run = 0; run < kChangeRuns; ++run) {
    const std::string text = absl::StrCat("change ", run);
    box.Write("motd", text);
    // It returns once every host has reported.
    ours.push_back(TimeScript(box, "mgmt apply -f cluster.yaml --no-wait"));
    const testing::Json seen =
        box.Mgmt({"nodes", "exec", "--fields", "role=compute", "cat", "/etc/motd"});
    REQUIRE(seen.at(0).at("stdout") == text);
    REQUIRE(seen.at(0).at("nodes").size() == static_cast<size_t>(nodes));
    theirs.push_back(TimeScript(box,
                                "LC_ALL=C.UTF-8 ansible all -i hosts.ini -m copy -a \"src=motd "
                                "dest=$PWD/copy-{{inventory_hostname}}\" </dev/null"));
    REQUIRE(box.Read(absl::StrCat("copy-node", for_ansible)) == text);
  }
  ReportMedian(
      absl::StrCat("A changed file on ", nodes, " nodes"), ours, absl::Seconds(2),
      absl::StrCat("Ansible's copy for ", for_ansible, " hosts, without SSH: ", Show(theirs)));
}

TEST_CASE("A partition change is live soon after apply", "[site]") {
  const testing::Sandbox box({.slurm_conf = "PartitionName=edited MaxTime=9\n"});
  const auto until_live = [](const char* partition, int minutes) {
    return absl::StrFormat(
        "\nuntil scontrol show partition %s | grep -q MaxTime=00:%d:00; do sleep 0.01; done",
        partition, minutes);
  };
  const auto declare = [&](int minutes) {
    box.Write("change.yaml",
              absl::StrCat("slurm: {partitions: {declared: {max_time: ", minutes, "}}}\n"));
    return TimeScript(box, "mgmt apply -f change.yaml --no-wait" + until_live("declared", minutes));
  };
  declare(10);
  Samples ours;
  Samples theirs;
  for (int minutes = 11; minutes <= 10 + kChangeRuns; ++minutes) ours.push_back(declare(minutes));
  for (int minutes = 11; minutes <= 10 + kChangeRuns; ++minutes) {
    theirs.push_back(TimeScript(
        box, absl::StrFormat(R"(sed -i 's/=edited MaxTime=.*/=edited MaxTime=%d/' "$SLURM_CONF"
scontrol reconfigure%s)",
                             minutes, until_live("edited", minutes))));
  }
  ReportMedian("A partition change, from apply to live", ours, absl::Seconds(1),
               "an edit and scontrol reconfigure: " + Show(theirs));
}

}  // namespace
}  // namespace mgmt::bench
