#include "reconcilers/context.h"

namespace mgmt {
namespace {

constexpr absl::Duration kRecent = absl::Seconds(2);
constexpr absl::Duration kBetweenWitnesses = absl::Seconds(1);

}  // namespace

v1::Event& Context::Note(const std::string& reason, const std::string& message) {
  v1::Event& event = decision_.events.emplace_back();
  *event.mutable_time() = stamp();
  event.set_reason(reason);
  event.set_message(message);
  return event;
}

v1::Event& Context::Warn(const std::string& reason, const std::string& message) {
  v1::Event& event = Note(reason, message);
  event.set_warning(true);
  return event;
}

bool Context::Reached(absl::Time time) {
  if (now >= time) return true;
  WakeAt(time);
  return false;
}

bool Context::Fresh(const Source& source, absl::Time since) {
  const Reading& reading = view.ReadingOf(source);
  since = std::max(since, view.started_at);
  if (reading.started_at >= since) return true;
  if (Reached(since)) {
    decision_.reads.emplace_back(source, since);
    Await(source.key());
  }
  return false;
}

bool Context::Recent(const Source& source, absl::Time since) {
  const bool young = now - view.ReadingOf(source).finished_at <= kRecent;
  return Fresh(source, young ? since : std::max(since, now));
}

bool Context::ReadRepeatedly(const Source& source, absl::Time since) {
  if (!Fresh(source, since)) return false;
  if (view.ReadingOf(source).earlier_starts.back() >= std::max(since, view.started_at)) return true;
  Poll(source, kBetweenWitnesses);
  return false;
}

void Context::Poll(const Source& source, absl::Duration interval) {
  Fresh(source, view.ReadingOf(source).started_at + interval);
}

void Context::PollAfter(const Source& source, absl::Time since, absl::Duration fastest,
                        absl::Duration slowest) {
  const absl::Time last = std::max(since, view.ReadingOf(source).started_at);
  Fresh(source, last + std::clamp((last - since) / 3, fastest, slowest));
}

}  // namespace mgmt
