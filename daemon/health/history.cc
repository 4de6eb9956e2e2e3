#include "daemon/health/history.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/hostlist.h"
#include "base/status.h"
#include "base/text.h"
#include "daemon/nodes/fields.h"
#include "daemon/nodes/query.h"
#include "reconcilers/health/hosts.h"
#include "reconcilers/health/policy.h"

namespace mgmt::healing {
namespace {

constexpr int kDefaultEntries = 200;
constexpr int kMostEntries = 10'000;

// One instance's time on a host.
struct Stay {
  std::string node;
  std::string host;
  absl::Time since;
  // No earlier than the last thing that is known of it.
  absl::Time until;
};

Stay StayOf(const v1::Machine& machine, absl::Time until) {
  return {machine.spec().node(), HostNameOf(machine), CreatedAt(machine), until};
}

// By instance.
std::map<std::string, Stay> KnownStays(const View& view) {
  std::map<std::string, Stay> stays;
  view.All<v1::HostRecord>().ForEach([&](const std::string& name, const v1::HostRecord& host) {
    const auto& tenures = host.tenures();
    for (int i = 0; i < tenures.size(); ++i) {
      const auto& until = i + 1 < tenures.size() ? tenures[i + 1].since() : host.updated_at();
      stays[tenures[i].instance_id()] = {tenures[i].node(), name, ToTime(tenures[i].since()),
                                         ToTime(until)};
    }
  });
  view.All<v1::Machine>().ForEach([&](const std::string&, const v1::Machine& machine) {
    const std::string& id = machine.status().instance_id();
    if (!id.empty()) stays[id] = StayOf(machine, absl::InfiniteFuture());
  });
  return stays;
}

class Historian {
 public:
  Historian(std::string subject, const View& view, storage::Store& store)
      : subject_(std::move(subject)), view_(view), store_(store), stays_(KnownStays(view)) {}

  absl::StatusOr<v1::History> Tell() && {
    const auto names = ExpandHostlist(subject_);
    if (names.ok() && *names == std::vector{subject_}) {
      ASSIGN_OR_RETURN(const std::vector<v1::Event> events, EventsOf(subject_));
      for (const v1::Event& event : events) Keep(event);
    }
    ChooseHost();
    if (host_.empty() && events_.empty()) {
      // Without a record of its host, only a machine's last event has its serial.
      ASSIGN_OR_RETURN(const auto endings, ReadEndings(absl::InfinitePast(), store_));
      for (const v1::Event& event : endings) NoteEnding(event);
      ChooseHost();
    }
    if (host_.empty() && events_.empty()) return Unknown();
    RETURN_IF_ERROR(KeepEventsOfHost());
    for (const auto& [id, event] : events_) AddEvent(event);
    std::set<std::string> hosts;
    for (const auto& [instance, stay] : stays_) {
      if (stay.host == host_ || stay.node == subject_) hosts.insert(stay.host);
    }
    for (const std::string& host : hosts) AddRecord(view_.All<v1::HostRecord>().Get(host));
    return std::move(history_);
  }

 private:
  absl::StatusOr<std::vector<v1::Event>> EventsOf(const std::string& hostlist) {
    return store_.ReadEvents({.node = hostlist, .limit = kMostEntries, .latest = true});
  }

  void NoteEnding(const v1::Event& event) {
    const std::string& id = event.ended_machine().status().instance_id();
    if (!id.empty()) stays_[id] = StayOf(event.ended_machine(), ToTime(event.time()));
  }

  void Keep(const v1::Event& event) {
    NoteEnding(event);
    events_.try_emplace(event.id(), event);
  }

  void ChooseHost() {
    if (view_.Find<v1::HostRecord>(subject_)) host_ = subject_;
    absl::Time latest = absl::InfinitePast();
    for (const auto& [instance, stay] : stays_) {
      const bool meant = stay.node == subject_ || stay.host == subject_ || instance == subject_;
      if (meant && stay.since > latest) std::tie(host_, latest) = std::tie(stay.host, stay.since);
    }
    const v1::HostRecord& record = view_.All<v1::HostRecord>().Get(host_);
    history_.set_host(host_);
    history_.set_shape(record.shape());
    if (record.has_reported_bad_at())
      *history_.mutable_reported_bad_at() = record.reported_bad_at();
  }

  // Names are reused, so an event without an instance counts by its time.
  absl::Status KeepEventsOfHost() {
    std::map<std::string, std::vector<const Stay*>> by_name;
    for (const auto& [instance, stay] : stays_) {
      if (stay.host == host_ && !stay.node.empty() && stay.node != subject_) {
        by_name[stay.node].push_back(&stay);
      }
    }
    for (const auto& [name, stays] : by_name) {
      ASSIGN_OR_RETURN(const std::vector<v1::Event> events, EventsOf(name));
      for (const v1::Event& event : events) NoteEnding(event);
      for (const v1::Event& event : events) {
        const absl::Time time = ToTime(event.time());
        const auto covers = [&](const Stay* stay) {
          return stay->since <= time && time <= stay->until;
        };
        const bool is_ours = event.instance_id().empty() ? std::ranges::any_of(stays, covers)
                                                         : HostOfInstance(event) == host_;
        if (is_ours) Keep(event);
      }
    }
    return absl::OkStatus();
  }

  std::string HostOfInstance(const v1::Event& event) const {
    const auto stay = stays_.find(event.instance_id());
    return stay == stays_.end() ? "" : stay->second.host;
  }

  void AddEvent(const v1::Event& event) {
    v1::History::Entry& entry = *history_.add_entries();
    *entry.mutable_time() = event.time();
    entry.set_node(event.node());
    entry.set_host(HostOfInstance(event));
    entry.set_instance_id(event.instance_id());
    entry.set_reason(event.reason());
    entry.set_message(event.message());
    entry.set_warning(event.warning());
    entry.set_actor(event.actor());
    *entry.mutable_jobs() = event.jobs();
    std::optional<absl::Time>& first = first_events_[event.instance_id()];
    if (!first) first = ToTime(event.time());
  }

  // Null where another name's host had another name at the time, and with `is_event_too` where the
  // events still tell of it.
  v1::History::Entry* Remember(const v1::HostRecord& host, const google::protobuf::Timestamp& time,
                               const char* reason, const std::string& message, bool is_event_too) {
    const v1::HostRecord::Tenure* tenure = &v1::HostRecord::Tenure::default_instance();
    for (const v1::HostRecord::Tenure& each : host.tenures()) {
      if (ToTime(each.since()) <= ToTime(time)) tenure = &each;
    }
    if (host.meta().name() != host_ && tenure->node() != subject_) return nullptr;
    const std::optional<absl::Time>& first = first_events_[tenure->instance_id()];
    if (is_event_too && !tenure->instance_id().empty() && first && *first <= ToTime(time)) {
      return nullptr;
    }
    v1::History::Entry& entry = *history_.add_entries();
    *entry.mutable_time() = time;
    entry.set_node(tenure->node());
    entry.set_host(host.meta().name());
    entry.set_instance_id(tenure->instance_id());
    entry.set_reason(reason);
    entry.set_message(message);
    return &entry;
  }

  void AddRecord(const v1::HostRecord& host) {
    for (const v1::HostRecord::Tenure& tenure : host.tenures()) {
      Remember(host, tenure.since(), "Tenure", "the host runs " + tenure.instance_id(), false);
    }
    for (const v1::HostRecord::Incident& incident : host.incidents()) {
      const bool is_fault = incident.remedy() == v1::NO_REMEDY;
      const std::string message =
          absl::StrCat(is_fault ? incident.fault() : RemedyWords(incident.remedy()),
                       is_fault ? ": " : ", because of ", incident.message());
      auto* entry = Remember(host, incident.time(), is_fault ? "Fault" : "Remedy", message, true);
      if (entry != nullptr) entry->set_warning(true);
    }
    for (const v1::HostRecord::Measurement& run : host.measurements()) {
      const std::string message =
          absl::StrCat(run.passed() ? "passed" : "failed",
                       run.partner().empty() ? " by itself" : " with " + run.partner());
      if (auto* entry = Remember(host, run.time(), "Measured", message, false)) {
        entry->set_warning(!run.passed());
        *entry->mutable_figures() = run.figures();
      }
    }
    if (host.has_reported_bad_at()) {
      Remember(host, host.reported_bad_at(), "HostReported", "the cloud was told it is bad", true);
    }
  }

  absl::Status Unknown() const {
    std::vector<std::string> known;
    for (const auto& [instance, stay] : stays_) known.insert(known.end(), {stay.node, stay.host});
    return absl::NotFoundError(absl::StrCat("nothing is known of a node or host ",
                                            OneLine(subject_, 200), SpellingHint(subject_, known)));
  }

  const std::string subject_;
  const View& view_;
  storage::Store& store_;
  std::map<std::string, Stay> stays_;
  std::string host_;
  // By id.
  std::map<int64_t, v1::Event> events_;
  // By instance.
  std::map<std::string, std::optional<absl::Time>> first_events_;
  v1::History history_;
};

}  // namespace

absl::StatusOr<v1::History> ReadHistory(const v1::HistoryQuery& query, const View& view,
                                        storage::Store& store) {
  if (query.subject().empty()) return absl::InvalidArgumentError("no node or host is named");
  if (query.last() < 0 || query.last() > kMostEntries) {
    return absl::InvalidArgumentError(absl::StrCat("at most ", kMostEntries, " entries are shown"));
  }
  ASSIGN_OR_RETURN(v1::History history, Historian(query.subject(), view, store).Tell());
  auto& entries = *history.mutable_entries();
  std::stable_sort(entries.pointer_begin(), entries.pointer_end(),
                   [](const v1::History::Entry* a, const v1::History::Entry* b) {
                     return ToTime(a->time()) < ToTime(b->time());
                   });
  history.set_left_out(
      std::max(0, entries.size() - (query.last() == 0 ? kDefaultEntries : query.last())));
  entries.DeleteSubrange(0, history.left_out());
  ASSIGN_OR_RETURN(const std::vector<v1::Event> oldest, store.ReadEvents({.limit = 1}));
  if (!oldest.empty() && oldest[0].id() > 1) *history.mutable_events_since() = oldest[0].time();
  return history;
}

}  // namespace mgmt::healing
