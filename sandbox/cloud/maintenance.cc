#include "sandbox/cloud/maintenance.h"

#include "absl/strings/str_split.h"
#include "base/status.h"
#include "sandbox/cloud/api.h"
#include "sandbox/cloud/hardware.h"
#include "sandbox/cloud/lifecycle.h"

namespace mgmt::emulator {
namespace {

constexpr double kUsualSecondsAhead = 3 * 24 * 3600;
constexpr absl::Duration kLongestPostponement = absl::Hours(7 * 24);
// OCI documents none. Oracle's own tools give five minutes, less the time that the call takes.
constexpr absl::Duration kLeastNotice = absl::Minutes(4);

std::string Rfc3339(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E3SZ", time, absl::UTCTimeZone());
}

void SetEventField(MaintenanceEvent& event, const char* name, const std::string& value) {
  Json json = event.Parsed();
  json[name] = value;
  event.Store(std::move(json));
}

void CloseEvent(Cloud& cloud, MaintenanceEvent& event, const std::string& state) {
  event.state = state;
  SetEventField(event, "timeFinished", cloud.Timestamp());
}

bool RestartsAfterMaintenance(const Instance& instance) {
  return Section(instance.Parsed(), "availabilityConfig").value("recoveryAction", "") !=
         "STOP_INSTANCE";
}

void EndWork(Cloud& cloud, MaintenanceEvent& event) {
  if (event.state != "PROCESSING" || std::exchange(event.ending, true)) return;
  Instance& instance = *event.instance;
  if (event.repairs && event.outcome == "SUCCEEDED") MendHost(cloud, instance);
  if (event.stopped_it && instance.state == "STOPPED" && RestartsAfterMaintenance(instance)) {
    Enter(cloud, instance, "STARTING");
  }
  WhenSettled(cloud, instance, [&cloud, &event] {
    event.instance->in_maintenance = false;
    CloseEvent(cloud, event, event.outcome);
  });
}

void At(Cloud& cloud, MaintenanceEvent& event, absl::Time time,
        void (*step)(Cloud&, MaintenanceEvent&)) {
  cloud.timers.Post(
      [&cloud, &event, step] {
        const std::lock_guard lock(cloud.mutex);
        step(cloud, event);
      },
      time);
}

void DoWork(Cloud& cloud, MaintenanceEvent& event) {
  Instance& instance = *event.instance;
  if (event.action == "TERMINATE") {
    Terminate(cloud, instance);
  } else if (event.action != "NONE" && instance.state == "RUNNING") {
    event.stopped_it = instance.in_maintenance = true;
    instance.start_after_stop = false;
    Enter(cloud, instance, "STOPPING");
  }
  WhenSettled(cloud, instance, [&cloud, &event] {
    event.state = "PROCESSING";
    At(cloud, event, absl::Now() + event.duration, EndWork);
  });
}

void BeginIfDue(Cloud& cloud, MaintenanceEvent& event) {
  if (event.state != "SCHEDULED" || absl::Now() < event.begins) return;
  if (event.outcome == "CANCELED") return CloseEvent(cloud, event, event.outcome);
  event.state = "STARTED";
  SetEventField(event, "timeStarted", cloud.Timestamp());
  WhenSettled(cloud, *event.instance, [&cloud, &event] { At(cloud, event, {}, DoWork); });
}

void BeginIn(Cloud& cloud, MaintenanceEvent& event, absl::Duration wait) {
  event.begins = absl::Now() + wait;
  At(cloud, event, event.begins, BeginIfDue);
}

std::string EventName(const std::string& action) {
  if (action == "LIVE_REPAIR") return "LIVE_HOST_MAINTENANCE";
  if (action == "NONE") return "LIVE_MIGRATION";
  return action == "TERMINATE" ? action : "DOWNTIME_HOST_MAINTENANCE";
}

// A map of texts, so the faults are JSON within JSON.
Json EventDetails(const std::string& fault_ids) {
  Json faults = Json::array();
  for (const absl::string_view id : absl::StrSplit(fault_ids, ',', absl::SkipEmpty())) {
    faults.push_back({{"faultId", std::string(id)}});
  }
  return faults.empty() ? Json::object() : Json{{"faultDetails", Serialize(faults)}};
}

Result ListInstanceMaintenanceEvents(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const MaintenanceEvent& event) {
    return call.Wants(event) && call.Wants("instanceId", event.instance->id) &&
           call.Wants("instanceAction", event.action);
  };
  return Page(cloud, call, cloud.maintenance_events, wanted, [](const MaintenanceEvent& event) {
    Json summary = event.Parsed();
    summary.erase("additionalDetails");
    return Serialize(summary);
  });
}

Result GetInstanceMaintenanceEvent(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const MaintenanceEvent* event, Named(cloud.maintenance_events, call));
  return Show(*event);
}

Result UpdateInstanceMaintenanceEvent(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(MaintenanceEvent* const event, Named(cloud.maintenance_events, call));
  RETURN_IF_ERROR(CheckEtag(cloud, call, *event));
  if (event->state != "SCHEDULED") return IncorrectState(event->id, event->state);
  if (!call.body.contains("timeWindowStart")) return Reply{};
  absl::Time start;
  if (!absl::ParseTime(absl::RFC3339_full, call.body.value("timeWindowStart", ""), &start,
                       nullptr)) {
    return InvalidParameter("timeWindowStart must be a time as in RFC 3339");
  }
  if (!event->movable) return InvalidParameter("This maintenance event cannot be rescheduled");
  if (start < cloud.Now() + kLeastNotice || start > event->due) {
    return InvalidParameter("timeWindowStart must be from ", Rfc3339(cloud.Now() + kLeastNotice),
                            " to ", Rfc3339(event->due));
  }
  SetEventField(*event, "timeWindowStart", Rfc3339(start));
  const absl::Duration ahead = start - cloud.Now();
  const bool sooner = absl::Now() + ahead < event->begins;
  BeginIn(cloud, *event, sooner ? std::min(ahead, event->wait_when_moved) : ahead);
  return Reply{};
}

}  // namespace

absl::Status AnnounceMaintenance(Cloud& cloud, const Fault& fault) {
  ASSIGN_OR_RETURN(Instance* const instance, FindLiveInstance(cloud, fault.Text("node", "")));
  const std::string action = fault.Text("action", "REBOOT_MIGRATION");
  const absl::Duration ahead = absl::Seconds(fault.Number("in", kUsualSecondsAhead));
  MaintenanceEvent event{{.compartment = instance->compartment, .state = "SCHEDULED"}};
  event.instance = instance;
  event.repairs = action != "NONE";
  event.action = action == "LIVE_REPAIR" ? "NONE" : action;
  event.outcome = fault.Text("outcome", "SUCCEEDED");
  event.movable = fault.Text("reschedule", "true") == "true";
  event.duration = absl::Seconds(fault.Number("duration"));
  event.wait_when_moved = absl::Seconds(fault.Number("notice"));
  event.due = cloud.Now() + ahead + (event.movable ? kLongestPostponement : absl::ZeroDuration());
  Json json =
      cloud.CreateRegional(event, "instancemaintenanceevent", {{"displayName", EventName(action)}});
  json.update({{"instanceId", instance->id},
               {"instanceAction", event.action},
               {"maintenanceCategory", event.movable ? "FLEXIBLE" : "MANDATORY"},
               {"maintenanceReason", "HARDWARE_REPLACEMENT"},
               {"alternativeResolutionActions", Json::array()},
               {"createdBy", "SYSTEM"},
               {"canReschedule", event.movable},
               {"timeWindowStart", Rfc3339(cloud.Now() + ahead)},
               {"timeHardDueDate", Rfc3339(event.due)},
               {"startWindowDuration", "PT30M"},
               {"estimatedDuration", "PT2H"},
               {"correlationToken", fault.Text("group", event.id)},
               {"additionalDetails", EventDetails(fault.Text("fault_id", ""))}});
  event.Store(std::move(json));
  BeginIn(cloud, cloud.maintenance_events.Add(std::move(event)), ahead);
  return {};
}

void CancelMaintenance(Cloud& cloud, const Instance* instance) {
  for (MaintenanceEvent& event : cloud.maintenance_events) {
    if (event.state == "SCHEDULED" && (instance == nullptr || event.instance == instance)) {
      CloseEvent(cloud, event, "CANCELED");
    }
  }
}

void HurryMaintenance(Cloud& cloud) {
  for (MaintenanceEvent& event : cloud.maintenance_events) {
    event.duration = absl::ZeroDuration();
    EndWork(cloud, event);
  }
}

std::vector<Operation> MaintenanceOperations() {
  return {
      {"ListInstanceMaintenanceEvents", "GET /20160918/instanceMaintenanceEvents",
       ListInstanceMaintenanceEvents,
       "compartmentId* instanceId lifecycleState instanceAction limit page sortBy sortOrder"},
      {"GetInstanceMaintenanceEvent", "GET /20160918/instanceMaintenanceEvents/{}",
       GetInstanceMaintenanceEvent},
      {"UpdateInstanceMaintenanceEvent", "PUT /20160918/instanceMaintenanceEvents/{}",
       UpdateInstanceMaintenanceEvent, "", Json::parse(R"({
         "timeWindowStart": "string", "alternativeResolutionAction": "not-emulated",
         "canDeleteLocalStorage": "bool", "displayName": "not-emulated",
         "freeformTags": "not-emulated", "definedTags": "not-emulated"})"),
       Trait::kRetryToken},
  };
}

}  // namespace mgmt::emulator
