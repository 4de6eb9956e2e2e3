#include "base/files.h"
#include "tests/site_conf/helpers.h"

namespace mgmt::config {
namespace {

struct BadLines {
  const char* lines;
  const char* message;
};

// The lines start at line 2.
void CheckEachRefused(const std::vector<BadLines>& cases, const std::string& rest = "") {
  for (const BadLines& bad : cases) {
    CAPTURE(bad.lines);
    const std::string refusal = Refusal(SlurmSection(bad.lines) + rest);
    CHECK_CONTAINS(refusal, bad.message);
    CHECK_FALSE(absl::StrContains(refusal, "\n"));
    CHECK_FALSE(absl::StrContains(refusal, "hunter2"));
  }
}

TEST_CASE("an unknown key is refused with the nearest spelling, or with the reason") {
  CheckEachRefused({
      {"partitons: {}", "c.yaml:2: partitons: unknown key; did you mean partitions?"},
      {"partitions:\n  a: {max_tme: 1}", "c.yaml:3: max_tme: unknown key; did you mean max_time?"},
      {"slurm_conf_override:\n  MaxJobCont: 1",
       ":3: MaxJobCont: unknown key; did you mean MaxJobCount?"},
      {"slurm_conf_override: {Bogus: }", ":2: Bogus: unknown key"},
      {"slurmdbd_conf_override: {PurgeJobsAfter: 1}", "did you mean PurgeJobAfter?"},
      {"cgroup_conf_override: {KillWait: 1}", "KillWait: unknown key"},
      {"confs: {b: {configs: {ClusterNam: b}}}", "did you mean ClusterName?"},
      {"slurm_conf_override: {ControlMachine: a}", "in its place use slurmctld_host"},
      {"slurm_conf_override: {NodeName: a}", "in its place use nodes"},
      {"slurm_conf_override:\n  KillWait: 1\n  killwait: 2",
       ":4: killwait: is the same key to Slurm as KillWait of line 3"},
      {"node_template: a.erb", ":2: node_template: has no meaning here: no Ruby template"},
      {"confs: {b: {template: a.erb}}", "template: has no meaning here"},
      {"slurm::use_syslog: true", ":2: slurm::use_syslog: is Hiera's"},
      {"qoses: {a: {}}", "qoses: belongs in the section `accounting`"},
  });
}

TEST_CASE("a value that Slurm would refuse or misread is refused") {
  CheckEachRefused({
      {"partitions:\n  a:\n    state: OPEN", ":4: state: \"OPEN\" is not"},
      {"partitions: {a: {max_time: 2 days}}", "max_time: \"2 days\" has a space"},
      {"partitions: {a: {max_time: 2d}}", "is not a time"},
      {"partitions: {a: {default: maybe}}", "is not YES or NO"},
      {"partitions: {a: {over_subscribe: 'FORCE:x'}}", "is not NO, EXCLUSIVE"},
      {"partitions: {a: {priority_tier: 70000}}", "is not a whole number from 0 to 65535"},
      {"partitions: {a: {nodes: 'n[3-1]'}}", "is not a hostlist"},
      {"partitions: {'a,b': {}}", "is not one name"},
      {"partitions: {a: {order: last}}", "order: \"last\" is not a whole number"},
      {"partitions: {a: {target: other.conf}}", "is not one of slurm.conf"},
      {"nodes: {a: {real_memory: 4G}}", "memory is in MB"},
      {"slurm_conf_override: {SchedulerParameters: {defer: false}}", "Slurm would turn on"},
      {"slurm_conf_override: {MailProg: false}", "write UNSET"},
      {"slurmd_spool_dir: '/var/%{facts.site}'", "only Puppet fills in"},
      {"nodes: {a: {cpus: -1}}", "is not a whole number"},
      {"nodes: {a: {cpus: '010'}}", "octal"},
      {"nodes: {'a[1-3]': {node_addr: 10.0.0.1}}", "node_addr: has 1 for 3 nodes"},
      {"nodes: {'a;b': {}}", "is not a hostlist"},
      {"nodesets: {a: {}}", "nodes: is required"},
      {"switches: {a: {}}", "either nodes or switches"},
      {"job_containers: {a: {init_script: /a}}", "base_path: is required"},
      {"greses: {gpu: {file: nvidia0}}", "is not an absolute path"},
      {"slurm_conf_override: {SelectType: select/cons_tress}", "did you mean select/cons_tres?"},
      {"slurm_conf_override: {PrologFlags: [Alloc, Contian]}", "\"Contian\" is not known to Slurm"},
      {"slurm_conf_override: {ReturnToService: 3}", "is not one of 0, 1, 2"},
      {"cgroup_memory_swappiness: 101", "from 0 to 100"},
      {"confs: {a: {config_name: ../a.conf}}", "without a folder"},
      {"confs: {a: {config_name: gres.conf}}", "another of Slurm's files"},
      {"namespace_defaults: {clone_ns_flags: [CLONE_NEWNET]}", "is not one of"},
      {"gres_source: 'puppet:///modules/site/gres.conf'", "is not an absolute path"},
  });
}

TEST_CASE("no text can add or alter a directive") {
  CheckEachRefused({
      {R"(nodes: {a: {reason: "x\nSlurmUser=root"}})", "has a line break"},
      {R"(nodes: {a: {reason: "x\" State=\"DOWN"}})", "has a quote"},
      {R"(nodes: {"a\rNodeName=b": {}})", "has a line break"},
      {R"(nodes: {a: {features: [x, "y Weight=1"]}})", "has a space"},
      {R"(nodes: {a: {features: "x\ty"}})", "has a tab"},
      {R"(nodes: {a: {features: "x\u00a0"}})", "not ASCII"},
      {R"(slurm_conf_override: {MailProg: "/bin/mail#x"})", "has a #"},
      {R"(slurm_conf_override: {MailProg: '/bin/mail\'})", "has a backslash"},
      {R"(slurm_conf_override: {MailProg: "/a\0b"})", "control character"},
      {R"(slurm_conf_override: {"KillWait=1\nSlurmUser": root})", "unknown key"},
      {"slurm_conf_override: {Include: /tmp/more.conf}", "no other file can be included"},
      {"slurm_conf_override: {'include /tmp/a': b}", "no other file can be included"},
      {R"(oci_run_time_run: "a\nInclude /b")", "has a line break"},
      {R"(spank_plugins: {a: {arguments: "x\nrequired b.so"}})", "plain text on one line"},
      {"spank_plugins: {'a b': {}}", "is not a library's name"},
  });
}

TEST_CASE("a secret in the file is refused, and not shown") {
  CheckEachRefused({
      {"slurmdbd_storage_pass: hunter2", "name that with slurmdbd_storage_pass_file"},
      {"munge_key_content: hunter2", "name that with munge_key_source"},
      {"jwt_key_content: [hunter2]", "name that with jwt_key_source"},
      {"slurmdbd_conf_override: {storagepass: 'hunter2 #'}", "slurmdbd_storage_pass_file"},
      {"slurm_conf_override: {JobCompPass: hunter2}", "every user can read slurm.conf"},
      {"confs: {a: {configs: {AccountingStoragePass: hunter2}}}", "a secret is never written"},
  });
  Accepted(SlurmSection("slurm_conf_override: {AccountingStoragePass: /run/munge/other.socket}"));
  const TempDir dir;
  Must(WriteFile(dir / "password", "hunter2\nSlurmUser=root\n"));
  const std::string lines = "slurmdbd_storage_pass_file: " + dir / "password";
  CheckEachRefused({{lines.c_str(), "must hold the password alone"}});
}

TEST_CASE("a source is checked like the rest, and the error has both lines") {
  const TempDir dir;
  const std::string lines = "cluster_name: a\nnode_source: " + dir / "nodes";
  const auto refused = [&](const char* text, const std::string& message) {
    Must(WriteFile(dir / "nodes", text));
    const std::string expected = "c.yaml:3: node_source: " + dir / "nodes" + message;
    CheckEachRefused({{lines.c_str(), expected.c_str()}});
  };
  refused("NodeName=a\nInclude /etc/more\n", ":2: expected Key=value");
  refused("NodeName=a CPUs=many\n", ":1: CPUs: \"many\" is not");
  refused("\nNodeName=a Wieght=1\n", ":2: wieght: unknown key; did you mean Weight?");
  refused("NodeName=a[1-2]\nNodeName=a2\n", ":2: a2 is also defined by");
}

TEST_CASE("names agree with each other and with the queues") {
  CheckEachRefused(
      {
          {"nodes:\n  a[1-4]: {}\n  a4: {}", ":4: a4: a4 is also defined by nodes.a[1-4]"},
          {"nodes: {a: {}}\nnodesets: {a: {nodes: a}}", "also defined by nodes.a"},
          {"partitions: {a: {}, b: {partition_name: a}}", "also defined by partitions.a"},
          {"nodes: {Cpu-7: {}}", "Cpu-7 is also defined by the type flex"},
          {"partitions: {cpu: {}}", "cpu is also defined by the queue"},
          {"slurm_conf_override: {ResumeProgram: /a}", "mgmtd does the power saving"},
          {"slurm_conf_override: {SuspendTime: 60}", "see a queue's idle_seconds"},
          {"switches: {a: {switches: b}}", "there is no switch b"},
          {"manage_slurm_conf: true\npartitions: {a: {nodes: Cpu-101}}",
           ":3: nodes: there is no node or nodeset Cpu-101"},
          {"manage_slurm_conf: true\npartitions: {a: {alternate: cpus}}", "did you mean cpu?"},
          {"manage_slurm_conf: true\nnodesets: {a: {nodes: b}}", "there is no node b"},
          {"manage_slurm_conf: true\ndown_nodes: {b: {}}", "there is no node b"},
          {"manage_slurm_conf: true\nswitches: {a: {nodes: b}}", "there is no node b"},
          {"manage_slurm_conf: true\ngreses: {gpu: {node_name: b}}", "there is no node b"},
      },
      kSmallFile);
  // The site's own slurm.conf may define these, and without queues it may save power by itself.
  Accepted(SlurmSection("partitions: {a: {nodes: b}}\nslurm_conf_override: {SuspendTime: 60}"));
  Accepted(SlurmSection("manage_slurm_conf: true\nnodes: {DEFAULT: {}, b: {node_name: DEFAULT}}\n"
                        "partitions: {a: {nodes: 'Cpu-[1-100]'}, b: {nodes: ALL}}") +
           kSmallFile);
}

TEST_CASE("partitions name only declared accounts and QOS, where those are declared") {
  const std::string accounting = "accounting: {qoses: {high: {}}, accounts: {physics: {}}}\n";
  CheckEachRefused(
      {{"partitions:\n  a: {qos: hihg}", ":3: qos: the section `accounting` declares no QOS"},
       {"partitions: {a: {deny_accounts: [physics, physic]}}", "did you mean physics?"}},
      accounting);
  Accepted(SlurmSection("partitions: {a: {qos: High, allow_qos: ALL, allow_accounts: root}}") +
           accounting);
  Accepted(SlurmSection("partitions: {a: {qos: kept_by_hand}}"));
}

TEST_CASE("hostlists that are too long together are refused") {
  std::string lines = "partitions:";
  for (int i = 0; i < 40; ++i) absl::StrAppend(&lines, "\n  p", i, ": {nodes: 'n[1-60000]'}");
  CHECK_CONTAINS(Refusal(SlurmSection(lines)), "over 2,000,000 names");
}

}  // namespace
}  // namespace mgmt::config
