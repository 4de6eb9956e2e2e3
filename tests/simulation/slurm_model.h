// slurmctld's scheduling and power saving, as far as the daemon can see or change them.
// tests/slurm_model compares it with real Slurm.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "reconcilers/effects.h"

namespace mgmt::simulation {

class SlurmWorld {
 public:
  // Every node has room for two half-node jobs.
  static constexpr int kSlots = 2;

  struct Node {
    SlurmNode state;
    std::string partition;
    std::string instance_type;
    // Of a dynamic node: its CN__ feature.
    std::string cluster;
    std::set<uint32_t> jobs;
    // Jobs whose end its slurmd has yet to confirm.
    std::set<uint32_t> completing;
    // The instance whose slurmd last registered, and since when it has been silent.
    std::string instance;
    std::optional<absl::Time> silent_since;
    // Whether a boot that Slurm did not ask for counts as a failure.
    bool was_heard_of = false;
    bool reserved_by_hand = false;
    // Left out of scheduling until its slurmd answers.
    bool awaited = false;
    absl::Time last_busy;
    absl::Time power_changed_at;
  };

  struct Job {
    enum class End { kNotYet, kCompleted, kCancelled, kNodeFail };
    SlurmJob state;
    int size = 1;
    int slots = kSlots;
    absl::Duration runtime;
    bool requeueable = true;
    End end = End::kNotYet;
    absl::Time eligible_at = absl::InfinitePast();
    absl::Time started_at;
    bool prolog_running = false;
    bool suspended = false;
    int requeues = 0;
    std::string comment;
    // For a check: what it does, on which nodes and in which reservation.
    std::optional<SubmitCheck> check;
    std::vector<std::string> signals;
  };

  // A `slurmd -Z`.
  struct Slurmd {
    std::string node;
    std::string instance;
    std::string address;
    std::string instance_type;
    std::string cluster;
    bool drained = true;
    // Its host has booted since it last ran.
    bool booted = true;
  };

  struct Hooks {
    std::function<void(const std::vector<std::string>&, const std::vector<SlurmJob>&)> resume;
    // Also stands for ResumeFailProgram.
    std::function<void(const std::vector<std::string>&)> suspend;
    // Must lead to EndProlog.
    std::function<void(const Job&)> prolog;
    std::function<void(const Job&)> job_started;
    // Before a running job is taken off a node that is set down.
    std::function<void(const Job&, const Node&)> job_killed;
  };

  SlurmWorld(std::function<absl::Time()> clock, Hooks hooks)
      : clock_(std::move(clock)), hooks_(std::move(hooks)) {}

  // Adds nodes and takes the timers. It removes none.
  void Configure(const SlurmModel& model);
  // One pass of the scheduler and of power saving. slurmctld makes one each second.
  void Tick();
  // Whether a Tick can change anything.
  bool IsAtRest() const;

  uint32_t Submit(const std::string& partition, Job job);
  void Cancel(uint32_t job);
  // The nodes of a suspended job look idle.
  void Suspend(uint32_t job, bool suspended);
  void EndProlog(uint32_t job);

  // A slurmd that has just started with -b.
  void Register(const std::string& node, const std::string& instance, bool valid = true);
  void RegisterDynamic(const Slurmd& slurmd);
  void Silence(const std::string& instance);

  // As `scontrol update`.
  void Drain(const std::string& node, const std::string& reason);
  void Down(const std::string& node, const std::string& reason);
  void Resume(const std::string& node);
  void PowerDown(const std::string& node);
  void Reserve(const std::string& node, bool reserved);
  // As someone who deletes all of the daemon's.
  void DropReservations();
  // As `scontrol delete`. False when it is refused.
  bool Delete(const std::string& node);

  // As the Slurm provider. False when it would fail.
  bool Apply(const UpdateNodes& update);
  bool Apply(const UpdateJobs& update);
  bool Apply(const InterruptJobs& interrupt);
  bool Apply(const CancelCheck& cancel);
  bool Apply(const SetReservations& set);
  uint32_t Submit(const SubmitCheck& check, absl::Duration runtime);
  std::vector<SlurmNode> ListNodes() const;
  std::vector<SlurmJob> ListJobs() const;

  const std::map<std::string, Node>& nodes() const { return nodes_; }
  const std::map<uint32_t, Job>& jobs() const { return jobs_; }
  const SlurmModel& model() const { return model_; }
  const Node* Find(const std::string& node) const;

  // Slurm 22.05 drops the reason with which a node registers.
  bool keeps_first_reason = true;
  // ReturnToService=2.
  bool returns_to_service = false;

 private:
  void Schedule(Job& job);
  void Advance(Job& job);
  void StartIfReady(Job& job);
  void Release(Job& job, Job::End end);
  void Requeue(Job& job);
  void Complete(Job& job);
  void KillJobs(Node& node);
  void AwaitSlurmd(Node& node);
  void WatchSlurmd(Node& node);
  void SavePower();
  bool Change(UpdateNodes::Action action, Node& node, const std::string& reason);
  void SetBase(Node& node);
  void PlaceDynamic(Node& node) const;
  void MarkReserved();
  // Whether reservations let the job have the node from now on.
  bool ReservationsAdmit(const Job& job, const Node& node) const;

  const std::function<absl::Time()> clock_;
  const Hooks hooks_;
  SlurmModel model_;
  std::map<std::string, Node> nodes_;
  // In the order of their weights.
  std::vector<Node*> order_;
  std::map<uint32_t, Job> jobs_;
  std::set<uint32_t> unfinished_;
  std::map<std::string, SetReservations::Reservation> reservations_;
};

}  // namespace mgmt::simulation
