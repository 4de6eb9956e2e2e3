#include "agent/checks/kernel_log.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "base/log.h"
#include "base/status.h"

namespace mgmt::agent::checks {
namespace {

// The kernel gives one record a read, and refuses a smaller buffer than this.
constexpr size_t kLongestRecord = 8192;
// Warnings get only half of the room.
constexpr size_t kMostEvents = 256;

// Its first line has the boot and the last record's number, and each further one "UPTIME TEXT".
std::string SavedEvents(const Boundary& boundary) { return boundary.state_dir + "/kernel-events"; }

}  // namespace

KernelLog::KernelLog(Boundary boundary, std::function<void(Part)> news)
    : boundary_(std::move(boundary)), news_(std::move(news)) {}

KernelLog::~KernelLog() {
  if (!follower_.joinable()) return;
  eventfd_write(stop_.get(), 1);
  follower_.join();
}

absl::StatusOr<std::vector<KernelEvent>> KernelLog::Events() {
  std::vector<KernelEvent> events;
  {
    const std::lock_guard lock(mutex_);
    if (!log_.valid()) RETURN_IF_ERROR(Open());
    ReadOn(/*is_backlog=*/false);
    for (const auto& [key, kept] : kept_) events.push_back(kept.event);
  }
  Publish();
  return events;
}

void KernelLog::Mark() {
  Events().IgnoreError();
  const std::lock_guard lock(mutex_);
  for (auto& [key, kept] : kept_) kept.marked = kept.event.part == Part::kGpus;
}

void KernelLog::Forget(const std::function<bool(const KernelEvent&)>& cured) {
  {
    const std::lock_guard lock(mutex_);
    if (!log_.valid()) return;
    ReadOn(/*is_backlog=*/false);
    std::erase_if(
        kept_, [&](const auto& entry) { return entry.second.marked && cured(entry.second.event); });
    changed_.insert(Part::kGpus);
  }
  Publish();
}

absl::Status KernelLog::Open() {
  stop_ = Fd(eventfd(0, EFD_CLOEXEC));
  if (!stop_.valid()) return SystemError("eventfd");
  log_ = Fd(open(boundary_.kernel_log.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  if (!log_.valid()) return SystemError("cannot read " + boundary_.kernel_log);
  boot_ = ReadValue(boundary_.proc_dir + "/sys/kernel/random/boot_id");
  Load();
  ReadOn(/*is_backlog=*/true);
  follower_ = std::thread(&KernelLog::Follow, this);
  return absl::OkStatus();
}

void KernelLog::Load() {
  const std::string saved = ReadFile(SavedEvents(boundary_), 4 << 20).value_or("");
  bool is_first = true;
  for (absl::string_view line : absl::StrSplit(saved, '\n')) {
    const std::pair<absl::string_view, absl::string_view> halves =
        absl::StrSplit(line, absl::MaxSplits(' ', 1));
    double uptime = 0;
    if (std::exchange(is_first, false)) {
      if (boot_.empty() || halves.first != boot_ || !absl::SimpleAtoi(halves.second, &sequence_)) {
        return;
      }
      saved_through_ = sequence_;
    } else if (absl::SimpleAtod(halves.first, &uptime)) {
      Keep(halves.second, uptime);
    }
  }
}

void KernelLog::ReadOn(bool is_backlog) {
  // The log's own clock drifts, so it dates only what was there before us.
  std::optional<double> now;
  while (true) {
    char buffer[kLongestRecord];
    const ssize_t count = read(log_.get(), buffer, sizeof buffer);
    // After an overrun it goes on with the oldest record that is left.
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;
    at_end_ = count == 0 || (count < 0 && errno != EAGAIN);
    if (count <= 0) return;
    if (!is_backlog && !now) now = Uptime(boundary_);
    partial_.append(buffer, count);
    size_t start = 0;
    for (size_t end; (end = partial_.find('\n', start)) != std::string::npos; start = end + 1) {
      TakeRecord(absl::string_view(partial_).substr(start, end - start), now);
    }
    partial_.erase(0, start);
    if (partial_.size() > kLongestRecord) partial_.resize(kLongestRecord);
  }
}

// A record is "PRIORITY,NUMBER,MICROSECONDS,FLAGS;TEXT".
void KernelLog::TakeRecord(absl::string_view record, std::optional<double> now) {
  const std::pair<absl::string_view, absl::string_view> halves =
      absl::StrSplit(record, absl::MaxSplits(';', 1));
  const std::vector<absl::string_view> fields = absl::StrSplit(halves.first, ',');
  unsigned priority = 0;
  int64_t sequence = 0, microseconds = 0;
  if (fields.size() < 3 || !absl::SimpleAtoi(fields[0], &priority) ||
      !absl::SimpleAtoi(fields[1], &sequence) || !absl::SimpleAtoi(fields[2], &microseconds) ||
      sequence <= saved_through_) {
    return;
  }
  if (now && sequence_ >= 0 && sequence > sequence_ + 1) Keep(kLogOverran, *now);
  sequence_ = sequence;
  // What a process writes there never gets the kernel's facility, which is zero.
  if (priority >> 3 == 0) Keep(halves.second, now.value_or(microseconds / 1e6));
}

void KernelLog::Keep(absl::string_view text, double uptime) {
  std::optional<KernelEvent> event = ParseKernelMessage(text);
  if (!event) return;
  event->uptime = uptime;
  const auto erased = std::erase_if(kept_, [&](const auto& entry) {
    const KernelEvent& old = entry.second.event;
    return event->withdraws && old.device == event->device &&
           old.finding.code() == event->finding.code();
  });
  if (erased > 0) changed_.insert(event->part);
  if (event->withdraws) return;
  const std::string key = absl::StrCat(event->finding.message(), event->device);
  const bool is_warning = event->finding.severity() == v1::Finding::WARNING;
  if (!kept_.contains(key) && kept_.size() >= kMostEvents / (is_warning ? 2 : 1)) {
    // Room is made at the cost of the warning that has been quiet for longest.
    const auto age = [](const auto& entry) {
      return std::pair(entry.second.event.finding.severity(), entry.second.event.uptime);
    };
    const auto oldest = std::ranges::min_element(kept_, {}, age);
    if (oldest->second.event.finding.severity() != v1::Finding::WARNING) return;
    kept_.erase(oldest);
  }
  // An application can log thousands of the same a second.
  const auto same = kept_.find(key);
  if (same == kept_.end() || uptime > same->second.event.uptime + 60) changed_.insert(event->part);
  kept_[key] = {.event = *std::move(event), .text = std::string(text)};
}

// /dev/kmsg wakes poll, and a file that grows wakes inotify.
void KernelLog::Follow() {
  const Fd watch(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const bool watched = inotify_add_watch(watch.get(), boundary_.kernel_log.c_str(), IN_MODIFY) >= 0;
  while (true) {
    std::unique_lock lock(mutex_);
    ReadOn(/*is_backlog=*/false);
    const bool at_end = at_end_;
    lock.unlock();
    Publish();
    pollfd waits[] = {{.fd = stop_.get(), .events = POLLIN},
                      {.fd = at_end ? watch.get() : log_.get(), .events = POLLIN}};
    poll(waits, 2, at_end && !watched ? 200 : -1);
    if (waits[0].revents != 0) return;
    char notices[4096];
    std::ignore = read(watch.get(), notices, sizeof notices);
  }
}

void KernelLog::Publish() {
  std::unique_lock lock(mutex_);
  const std::set<Part> parts = std::exchange(changed_, {});
  lock.unlock();
  if (parts.empty()) return;
  for (const Part part : parts) news_(part);
  const std::lock_guard saving(saving_);
  lock.lock();
  std::string text = absl::StrCat(boot_, " ", sequence_, "\n");
  for (const auto& [key, kept] : kept_) {
    absl::StrAppend(&text, static_cast<int64_t>(kept.event.uptime), " ", kept.text, "\n");
  }
  lock.unlock();
  absl::Status status = MakeDirectories(boundary_.state_dir);
  if (status.ok()) status = WriteFile(SavedEvents(boundary_), text, 0600);
  if (!status.ok()) log::Warn("cannot save the kernel's events", {{"cause", status.message()}});
}

}  // namespace mgmt::agent::checks
