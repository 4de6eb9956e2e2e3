// Runs Slurm's client programs.
#pragma once

#include <atomic>
#include <compare>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "base/process.h"
#include "mgmt/v1/settings.pb.h"

namespace mgmt::slurm {

struct Version {
  int year = 0;
  int month = 0;
  int patch = 0;
  auto operator<=>(const Version&) const = default;
};

// Thread-safe.
class Commands {
 public:
  explicit Commands(v1::SlurmSettings settings) : settings_(std::move(settings)) {}

  // The standard output. argv[0] is a bare name such as "sinfo". A command with `input` takes that
  // as its slurm.conf. UNKNOWN when the program ran and failed.
  absl::StatusOr<std::string> Run(Command command) const;

  // Of the installed programs. Needs neither slurmctld nor a valid slurm.conf.
  absl::StatusOr<Version> ReadVersion() const;

  // False when stopped meanwhile.
  bool Sleep(absl::Duration duration) const;

  // Ends every Run, now and later, with CANCELLED. A running program is left to end by itself.
  void Stop();
  bool stopped() const;

  // What ListNodes last found, by which it picks the faster program. No result depends on it.
  mutable std::atomic<bool> prefers_scontrol = true;

 private:
  struct Signal {
    std::mutex mutex;
    std::condition_variable changed;
    bool stopped = false;
  };

  const v1::SlurmSettings settings_;
  // Shared with the threads that wait for programs, which may outlive this object.
  const std::shared_ptr<Signal> signal_ = std::make_shared<Signal>();
};

}  // namespace mgmt::slurm
