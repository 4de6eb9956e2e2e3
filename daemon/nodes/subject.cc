#include "daemon/nodes/subject.h"

#include "proto/time.h"

namespace mgmt {
namespace {

// As in oci-hpc.
constexpr absl::Duration kUnreachableAfter = absl::Hours(6);
// After the daemon's start, agents take a while to find it.
constexpr absl::Duration kTimeToReconnect = absl::Minutes(1);

constexpr char kSeeEvents[] = "mgmt events --node NAME";
constexpr char kSeeConsole[] = "mgmt nodes console-history, then reboot";
constexpr char kWaitOrForce[] = "wait, or repeat with --force";

}  // namespace

const char* NodeStatusOf(const v1::Machine& machine) {
  return IsEnding(machine) ? "terminating" : IsReady(machine) ? "running" : "starting";
}

Subject::Subject(const v1::Machine& machine, const Scene& scene, absl::Time ended_at)
    : Subject(machine, scene, nullptr, nullptr) {
  ended_at_ = ended_at;
}

const SlurmNode* Subject::slurm() const {
  if (!slurm_) slurm_ = view().slurm_nodes.Find(spec().node());
  return *slurm_;
}

const AgentState* Subject::agent() const {
  if (!agent_) agent_ = view().agents.Find(machine().meta().name());
  return *agent_;
}

const Instance* Subject::instance() const {
  if (!seen_) seen_ = view().instances.Find(status().instance_id());
  return *seen_ ? &(*seen_)->instance : nullptr;
}

const v1::ScaleSet* Subject::memory_cluster() const {
  if (spec().scale_set().empty()) return nullptr;
  const auto* set = view().Find<v1::ScaleSet>(spec().scale_set());
  if (set == nullptr || set->spec().form() != v1::MEMORY_CLUSTERS) return nullptr;
  // A later set on the same fabric has the same name.
  return ended_at_ && ToTime(set->meta().created_at()) > *ended_at_ ? nullptr : set;
}

std::optional<absl::Time> Subject::SilentSince() const {
  if (IsConnected() || status().agent_key().empty()) return std::nullopt;
  if (agent() != nullptr && agent()->since) return agent()->since;
  if (now() - view().started_at < kTimeToReconnect) return std::nullopt;
  return view().started_at;
}

const char* Subject::Status() const {
  if (ended_at_) return "terminated";
  const std::optional<absl::Time> silent = IsReady(machine()) ? SilentSince() : std::nullopt;
  return silent && now() - *silent > kUnreachableAfter ? "unreachable" : NodeStatusOf(machine());
}

const char* Subject::ComputeStatus() const {
  if (ended_at_ || IsEnding(machine())) return "terminating";
  if (instance() != nullptr && instance()->state == Instance::State::kStopped) return "stopped";
  if (spec().reboot().has_accepted_at()) return "starting";
  if (IsReady(machine())) return "configured";
  return status().has_enrolled_at() ? "configuring" : "starting";
}

const char* Subject::ControllerStatus() const {
  if (ended_at_) return "terminated";
  if (IsEnding(machine())) return "terminating";
  if (spec().has_reboot()) return "reconfiguring";
  return IsReady(machine()) ? "configured" : "configuring";
}

const char* Subject::SlurmState() const {
  const SlurmNode* node = slurm();
  if (node == nullptr) {
    const bool was_read = scene_->slurm_read_at != absl::InfinitePast();
    return was_read && !ended_at_ && !spec().login() ? "unconfigured" : "";
  }
  if (node->invalid_registration) return "inval";
  if (node->drain) return node->busy() ? "drng" : "drain";
  if (node->completing) return "comp";
  if (node->reserved && node->base == SlurmNode::Base::kIdle) return "resv";
  constexpr const char* kWords[] = {"unk", "idle", "mix", "alloc", "down"};
  return kWords[static_cast<size_t>(node->base)];
}

const std::string& Subject::ClusterName() const {
  return IsPermanent(machine()) ? spec().cluster() : spec().queue();
}

const std::string& Subject::Partitions() const {
  return slurm() != nullptr && slurm()->dynamic ? slurm()->partitions : spec().queue();
}

const std::string& Subject::Message() const {
  return status().message().empty() ? spec().end_reason() : status().message();
}

int Subject::Gpus() const {
  if (!IsPermanent(machine())) {
    return view().All<v1::InstanceType>().Get(spec().instance_type()).hardware().gpus();
  }
  return view().All<v1::PermanentCluster>().Get(spec().cluster()).blueprint().hardware().gpus();
}

bool Subject::IsProtected() const {
  return !ended_at_ && view().Find<v1::Protection>(spec().node()) != nullptr;
}

bool Subject::IsUsable() const {
  if (ended_at_ || !IsReady(machine()) || spec().has_reboot()) return false;
  if (spec().login() || !view().has_slurm) return true;
  const SlurmNode* node = slurm();
  return node != nullptr && !node->drain && node->base != SlurmNode::Base::kDown &&
         !node->not_responding && !node->invalid_registration;
}

bool Subject::IsAwaitingJobs() const {
  return IsPermanent(machine()) && IsEnding(machine()) && !spec().forced() &&
         !status().has_terminating_at() && slurm() != nullptr && slurm()->busy();
}

std::optional<Trouble> Subject::TroubleInSlurm() const {
  if (IsUsable()) return std::nullopt;
  const SlurmNode* node = slurm();
  if (node == nullptr) {
    if (scene_->slurm_read_at < ToTime(status().joined_at())) return std::nullopt;
    return Trouble{"Slurm does not list it", kSeeEvents};
  }
  // Slurm drains a node on its way to powering it down.
  if (node->power != SlurmNode::Power::kUp || node->power_down_requested) return std::nullopt;
  const auto reason_or = [&](absl::string_view otherwise) {
    return node->reason.empty() ? otherwise : absl::string_view(node->reason);
  };
  if (node->not_responding) return Trouble{reason_or("slurmd does not respond"), kSeeConsole};
  if (node->invalid_registration) {
    return Trouble{reason_or("Slurm refuses its registration"), "mgmt nodes reboot, or terminate"};
  }
  return Trouble{reason_or(node->drain ? "drained" : "down"), "repair it, then mgmt nodes resume"};
}

std::optional<Trouble> Subject::FindTrouble() const {
  if (ended_at_) return std::nullopt;
  if (IsAwaitingJobs()) {
    return Trouble{"it ends when its jobs have", kWaitOrForce, ToTime(spec().end_requested_at())};
  }
  if (!status().message().empty()) return Trouble{status().message(), kSeeEvents};
  if (IsEnding(machine())) return std::nullopt;
  if (spec().reboot().has_accepted_at()) {
    return Trouble{"it is rebooting", "wait", ToTime(spec().reboot().accepted_at())};
  }
  if (spec().has_reboot()) return Trouble{"it reboots when its jobs have ended", kWaitOrForce};
  if (!IsReady(machine())) return std::nullopt;
  const std::optional<absl::Time> silent = SilentSince();
  if (std::optional<Trouble> trouble = TroubleInSlurm()) return trouble;
  if (silent) return Trouble{"its agent is not connected", "check mgmt-agent on the node", silent};
  return std::nullopt;
}

std::vector<Subject> AllSubjects(const Scene& scene) {
  std::vector<Subject> subjects;
  subjects.reserve(scene.view.All<v1::Machine>().size());
  scene.view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    if (!IsRefused(machine)) subjects.emplace_back(machine, scene);
  });
  return subjects;
}

}  // namespace mgmt
