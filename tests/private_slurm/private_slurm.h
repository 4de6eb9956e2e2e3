// A real munged, slurmctld and slurmds in a folder of their own, with the provider under test.
#pragma once

#include <atomic>
#include <future>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "providers/slurm/commands.h"
#include "providers/slurm/slurm_provider.h"
#include "tests/support/testing.h"

namespace mgmt::slurm {

// A job whose prolog was ended by a restart can be left to a pass that Slurm makes every 30 s.
inline constexpr absl::Duration kSlowestStart = absl::Seconds(60);

class PrivateSlurm {
 public:
  // `site_lines` go before the Include. They may use $DIR, and $PORT for a node of the site's own.
  explicit PrivateSlurm(const std::string& site_lines = "");
  // Ends every process that descends from this one.
  ~PrivateSlurm();

  void WriteSiteConf(const std::string& site_lines);
  // A new provider on the same folder, as after a crash of the daemon.
  void ReplaceProvider();
  void DestroyProvider() { provider_.reset(); }

  absl::Status RestartSlurmctld();
  void SignalSlurmctld(int signal) const;
  // Starts the node's slurmd, on the files that the provider last gave for nodes.
  void Boot(const std::string& node, const std::vector<std::string>& wrapper = {});
  // The same without waiting for the next second.
  void BootAtOnce(const std::string& node, const std::vector<std::string>& wrapper = {});
  // Starts a slurmd that registers itself, drained, with `conf` added to its hardware. Slurm calls
  // all such nodes on one port, so only the first may be new to it: the others are announced with a
  // port of their own, as FUTURE nodes.
  void Join(const std::string& node, const std::string& conf);
  Version version() const;
  v1::SlurmSettings settings() const;
  void KillSlurmd(const std::string& node);

  std::future<Outcome> Start(const Effect& effect);
  // Both fail the test on the other kind of outcome.
  template <typename T>
  typename T::Result Do(const T& effect) {
    Outcome outcome = Start(effect).get();
    const auto* failure = std::get_if<Failure>(&outcome);
    INFO((failure != nullptr ? failure->message + Log() : ""));
    REQUIRE(failure == nullptr);
    return std::get<typename T::Result>(std::move(outcome));
  }
  Failure Refused(const Effect& effect);

  SlurmAction Configure(const SlurmModel& model);
  void Act(UpdateNodes::Action action, std::vector<std::string> nodes, std::string reason = "test");
  SlurmNode Node(const std::string& name);
  bool Reaches(const std::string& name, SlurmNode::Power power);
  std::optional<SlurmJob> Job(uint32_t id);
  bool Reaches(uint32_t id, SlurmJob::State state);

  // Runs one of Slurm's clients, which must succeed.
  std::string Client(std::vector<std::string> argv) const;
  uint32_t Submit(const std::string& script, const std::vector<std::string>& options = {}) const;
  // A file of the folder, or empty when it is missing.
  std::string Read(const std::string& name) const;
  std::string Log() const { return "\n" + Read("slurmctld.log"); }

  const testing::TempDir dir;
  // For the slurm.conf of nodes alone. They claim the declared CPUs, whatever this machine has.
  std::string node_lines = "SlurmdParameters=config_overrides\n";
  // What the provider's options lead to. Change them only while it is idle.
  bool node_ports = true;
  std::string bin_dir;
  absl::Status agent;
  std::function<absl::Status()> restart = [this] { return RestartSlurmctld(); };
  absl::Status manages_host;
  decltype(Options::run_steps) run_steps;
  std::atomic<int> restarts = 0;
  // Of the last Configure.
  std::string topology_note;

 private:
  // Declared after `dir`, so that it also runs when the constructor fails.
  struct Sweeper {
    Sweeper();
    ~Sweeper();
  } sweeper_;
  int first_port_;
  pid_t slurmctld_ = 0;
  std::map<std::string, pid_t> slurmds_;
  std::map<std::string, int> dynamic_ports_;
  std::unique_ptr<Provider> provider_;
};

}  // namespace mgmt::slurm
