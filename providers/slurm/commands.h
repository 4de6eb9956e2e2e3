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

// The name of this process's user, which is Slurm's. Empty if it has none.
std::string OwnUserName();

// Thread-safe.
class Commands {
 public:
  explicit Commands(v1::SlurmSettings settings) : settings_(std::move(settings)) {}

  // The standard output. argv[0] is a bare name such as "sinfo". A command with `input` takes that
  // as its slurm.conf. UNKNOWN when the program ran and failed.
  absl::StatusOr<std::string> Run(Command command) const;

  // Whatever the exit code. `input` is only its standard input, and it reads the site's slurm.conf
  // unless `env` names another.
  absl::StatusOr<Output> RunRaw(Command command) const;

  // A command as RunRaw would start it.
  Command Prepared(Command command) const;

  const v1::SlurmSettings& settings() const { return settings_; }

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
  template <typename T>
  absl::StatusOr<T> Await(absl::StatusOr<T> (*run)(const Command&), Command command) const;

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
