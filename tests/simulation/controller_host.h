// The real loop, reconcilers and SQLite store, in a process that can be killed at any step.
#pragma once

#include <filesystem>
#include <memory>
#include <set>

#include "daemon/loop/engine.h"
#include "tests/simulation/journal.h"

namespace mgmt::simulation {

class ControllerHost : private storage::Store, private Provider, private Listener {
 public:
  enum class Crash { kNone, kBeforeCommit, kAfterCommit, kAmongEffects };

  struct Hooks {
    std::function<void(const Effect&, const std::any&, std::function<void(Reply)>)> send;
    // The daemon's connections have closed.
    std::function<void()> died;
    // A machine's record has changed or gone.
    std::function<void(const std::string&, const View&)> wrote_machine;
  };

  ControllerHost(Timeline& timeline, Journal& journal, Hooks hooks);
  ~ControllerHost() override;

  void Start();
  void Kill();
  // While the daemon is down. The copy of the declaration stays.
  void LoseDatabase();

  bool running() const { return engine_ && !dying_; }
  // Grows with each start, so that a caller can tell that its connection is gone.
  int life() const { return life_; }
  std::shared_ptr<const Snapshot> snapshot() const { return engine_->snapshot(); }
  Engine& engine() { return *engine_; }
  // `acknowledged` is not called if the request fails or the daemon dies first.
  void Submit(Engine::Request request, const std::function<void()>& acknowledged = nullptr);

  absl::Time NextWake() const { return engine_ ? engine_->NextWake() : absl::InfiniteFuture(); }
  void Turn();

  bool IsOnDisk(const char* kind, const std::string& name) const {
    return on_disk_.contains({kind, name});
  }

  const std::optional<v1::Declaration>& copy() const { return copy_; }

  Crash crash = Crash::kNone;
  bool disk_full = false;
  // The next commit reaches the disk, and reports an error all the same.
  bool doubtful_commit = false;
  double calls_per_second = 10;
  std::map<std::string, int> events;

 private:
  absl::StatusOr<storage::Contents> Load() override { return store_->Load(); }
  absl::Status Commit(const storage::Batch& batch) override;
  absl::StatusOr<std::vector<v1::Event>> ReadEvents(const storage::EventQuery& query) override {
    return store_->ReadEvents(query);
  }
  void Send(const Effect& effect, const std::any& progress,
            std::function<void(Reply)> done) override;
  void OnTurn(const Listener::Turn& turn) override;
  bool DiesAt(Crash point, const char* fault);

  Timeline& timeline_;
  Journal& journal_;
  const Hooks hooks_;
  std::filesystem::path directory_;
  std::unique_ptr<storage::Store> store_;
  std::unique_ptr<Engine> engine_;
  // The process is dead, though its turn has yet to return.
  bool dying_ = false;
  int life_ = 0;
  int ids_ = 0;
  std::set<std::pair<std::string, std::string>> on_disk_;
  std::optional<v1::Declaration> copy_;
  int copied_in_ = 0;
};

}  // namespace mgmt::simulation
