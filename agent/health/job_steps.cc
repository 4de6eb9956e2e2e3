#include "agent/health/job_steps.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/inotify.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"

namespace mgmt::agent::health {
namespace {

// A slurmstepd that is killed removes nothing, so its end has to be looked for.
constexpr int kStepLookMs = 2000;

// From a socket's name, which is <node>_<job>.<step>[.<component>].
std::optional<std::string> JobOfSocket(absl::string_view name, const StepScope& scope) {
  const size_t cut = name.rfind('_');
  if (cut == name.npos || (!scope.node.empty() && name.substr(0, cut) != scope.node)) return {};
  const std::vector<std::string> numbers = absl::StrSplit(name.substr(cut + 1), '.');
  const auto is_number = [](const std::string& word) {
    return !word.empty() && std::ranges::all_of(word, absl::ascii_isdigit);
  };
  if (numbers.size() < 2 || numbers.size() > 3 || !std::ranges::all_of(numbers, is_number)) {
    return {};
  }
  return numbers[0];
}

// Whether the socket of a step was among what has been removed.
bool DrainRemovals(const Fd& events, const StepScope& scope) {
  bool step_ended = false;
  alignas(inotify_event) char buffer[4096];
  for (ssize_t size = 0; (size = read(events.get(), buffer, sizeof buffer)) > 0;) {
    for (const char* at = buffer; at < buffer + size;) {
      const auto* event = reinterpret_cast<const inotify_event*>(at);
      step_ended |= event->len > 0 && JobOfSocket(event->name, scope).has_value();
      at += sizeof(inotify_event) + event->len;
    }
  }
  return step_ended;
}

}  // namespace

std::vector<JobStep> FindJobSteps(const StepScope& scope) {
  std::vector<JobStep> steps;
  const std::string sockets = ReadFile("/proc/net/unix").value_or("");
  for (const absl::string_view row : absl::StrSplit(sockets, '\n')) {
    const size_t start = row.find(" /");
    if (start == row.npos) continue;
    const std::filesystem::path path = std::string(row.substr(start + 1));
    const std::optional<std::string> job = JobOfSocket(path.filename().string(), scope);
    if (!job) continue;
    const auto holds_it = [&](const std::string& folder) {
      std::error_code absent;
      return std::filesystem::equivalent(folder, path.parent_path(), absent);
    };
    if (!scope.folders.empty() && std::ranges::none_of(scope.folders, holds_it)) continue;
    // The kernel lists a socket until it is closed, which is a moment after its removal.
    if (access(path.c_str(), F_OK) == 0) steps.push_back({*job, path.parent_path()});
  }
  return steps;
}

StepWatch::StepWatch(StepScope scope, std::function<void()> emptied)
    : scope_(std::move(scope)),
      emptied_(std::move(emptied)),
      thread_(std::bind_front(&StepWatch::Watch, this)) {}

void StepWatch::Watch(const std::stop_token& stop) {
  const Fd events(inotify_init1(IN_NONBLOCK | IN_CLOEXEC));
  const Fd bell(eventfd(0, EFD_CLOEXEC));
  const std::stop_callback ring(stop, [&] { eventfd_write(bell.get(), 1); });
  const auto watch = [&](const std::string& folder) {
    inotify_add_watch(events.get(), folder.c_str(), IN_DELETE);
  };
  std::ranges::for_each(scope_.folders, watch);
  for (bool was_busy = false; !stop.stop_requested();) {
    was_busy |= DrainRemovals(events, scope_);
    const std::vector<JobStep> steps = FindJobSteps(scope_);
    for (const JobStep& step : steps) watch(step.folder);
    if (was_busy && steps.empty()) emptied_();
    was_busy = !steps.empty();
    pollfd sources[] = {{.fd = events.get(), .events = POLLIN},
                        {.fd = bell.get(), .events = POLLIN}};
    poll(sources, 2, kStepLookMs);
  }
}

}  // namespace mgmt::agent::health
