// A node whose only check is the site's own "probe", which fails while the file `fault` exists.
#pragma once

#include "proto/health.h"
#include "tests/agent/node_rig.h"

namespace mgmt::agent {

// A unit runs while it has a file in `units`.
inline constexpr char kUnitsScript[] = R"(cd "${0%/*}/.." || exit
[ "$1" = is-active ] && exec test -e "units/$2"
echo "$*" >> calls
case $1 in
  stop) rm "units/$2" ;;
  *) touch "units/$2" ;;
esac
)";

struct HealthRig : NodeRig {
  HealthRig() {
    Must(MakeDirectories(dir / "units"));
    AddProgram("units", kUnitsScript);
    // Slurm's programs are wherever the test has them.
    env["PATH"] = absl::StrCat(dir / "bin:", getenv("PATH"));
    env.insert({{"MGMT_AGENT_SERVICE_COMMAND", dir / "bin/units"},
                {"MGMT_AGENT_SYS_DIR", dir / "sys"},
                {"MGMT_AGENT_PROC_DIR", dir / "proc"},
                {"MGMT_AGENT_KERNEL_LOG", dir / "kmsg"}});
    order.set_enabled(true);
    order.set_interval_seconds(3600);
    for (const char* check : kPassiveChecks) order.add_skip(check);
    v1::OwnCheck& probe = *order.add_checks();
    probe.set_key("probe");
    for (const char* word : {"test", "!", "-e"}) probe.add_command(word);
    probe.add_command(dir / "fault");
    probe.set_interval_seconds(3600);
    probe.set_timeout_seconds(60);
    probe.set_on_failure("drain");
    absl::StrReplaceAll({{"sched_interval=1", "sched_interval=1,nohold_on_prolog_fail"}},
                        &SlurmConf());
  }

  // A step whose slurmctld has gone would try to tell it for ever.
  void AwaitNoJob() const {
    CHECK(Eventually([&] { return Slurm("squeue -h").empty(); }));
  }

  std::string Text(const std::string& name) const { return ReadFile(dir / name).value_or(""); }
  bool Has(const std::string& name) const { return std::filesystem::exists(dir / name); }
  void Touch(const std::string& name) const { Must(WriteFile(dir / name, "")); }
  void Remove(const std::string& name) const { REQUIRE(std::filesystem::remove(dir / name)); }
  void AddScript(const std::string& name, const std::string& script) const {
    Must(WriteFile(dir / name, absl::StrCat("#!/bin/sh\ncd ", dir.path().string(), "\n", script),
                   0755));
  }

  void SendOrder() {
    v1::AgentOrder message;
    *message.mutable_health() = order;
    daemon.Send(message);
  }

  void SendAssignment() {
    v1::AgentOrder message;
    *message.mutable_assignment() = assignment;
    daemon.Send(message);
  }

  // Takes reports until `done` holds.
  void Await(const std::function<bool()>& done) {
    while (!done()) {
      const v1::AgentReport report = daemon.AwaitReport();
      if (report.has_health()) health = report.health();
      if (report.has_progress()) progress = report.progress();
    }
  }

  // Passes over what the last stream left unread.
  void AwaitNewStream() {
    while (!daemon.AwaitReport().has_hello()) continue;
  }

  // Sends the order and the assignment, as on a new stream, and returns the agent's error.
  std::string Join() {
    progress.reset();
    SendOrder();
    SendAssignment();
    Await([&] { return progress.has_value(); });
    return progress->error();
  }

  v1::HealthReport Round(v1::Remedy remedy = v1::NO_REMEDY) {
    order.set_round(absl::StrCat("round-", ++rounds));
    order.set_remedy(remedy);
    SendOrder();
    Await([&] { return health && health->round() == order.round(); });
    return *health;
  }

  // The controller has a file of its own, without the agent's hooks.
  void StartSlurmctld() {
    SlurmConf() += "DebugFlags=NO_CONF_HASH\nSelectTypeParameters=CR_CPU\n";
    Must(WriteFile(dir / "slurm.conf", SlurmConf()));
    slurmctld.emplace(Slurmctld(), dir / "slurmctld.log");
  }

  std::string Slurm(const std::string& line) const {
    return Must(RunChecked(
        {.argv = {"sh", "-c", "cd " + dir.path().string() + "; " + line}, .env = Slurmctld().env}));
  }

  // Returns the id of a job that runs until `name` is removed.
  std::string StartJob(const std::string& name, const std::string& flags = "") const {
    const std::string id =
        Slurm(absl::StrCat("sbatch --parsable -o /dev/null ", flags, " --wrap 'touch ", name,
                           "; while [ -e ", name, " ]; do sleep 0.05; done' | tr -d '\\n'"));
    REQUIRE(Eventually([&] { return Has(name); }));
    return id;
  }

  v1::HealthOrder order;
  std::optional<v1::HealthReport> health;
  std::optional<v1::NodeProgress> progress;
  int rounds = 0;
  std::optional<Child> slurmctld;
};

}  // namespace mgmt::agent
