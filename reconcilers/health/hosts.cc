#include "reconcilers/health/hosts.h"

#include "absl/strings/ascii.h"
#include "proto/health.h"
#include "reconcilers/reconcile.h"

namespace mgmt {
namespace {

constexpr int kTenuresKept = 20;
constexpr int kIncidentsKept = 50;
constexpr int kMeasurementsKept = 16;
constexpr absl::Duration kHostMemory = absl::Hours(24 * 180);
// No other instance can come to a host that is known only by its instance.
constexpr absl::Duration kInstanceHostMemory = absl::Hours(24 * 7);

template <typename T>
T& AddKeeping(int most, google::protobuf::RepeatedPtrField<T>& list) {
  if (list.size() >= most) list.DeleteSubrange(0, list.size() - most + 1);
  return *list.Add();
}

}  // namespace

std::string HostNameOf(const v1::Machine& machine) {
  // Firmware without a serial gives words, such as "Not Specified", or zeros.
  const std::string& serial = machine.status().facts().serial();
  const bool is_real = std::ranges::any_of(serial, [](char c) { return c >= '1' && c <= '9'; });
  return is_real ? serial : machine.status().instance_id();
}

const v1::HostRecord& HostOf(const v1::Machine& machine, const View& view) {
  return view.All<v1::HostRecord>().Get(HostNameOf(machine));
}

HostEdit::~HostEdit() {
  if (edited_) context_.Put(*std::move(edited_));
}

const v1::HostRecord& HostEdit::record() const {
  return edited_ ? *edited_ : HostOf(machine_, context_.view);
}

v1::HostRecord& HostEdit::Edit() {
  if (edited_) return *edited_;
  v1::HostRecord& host = edited_.emplace(HostOf(machine_, context_.view));
  host.mutable_meta()->set_name(HostNameOf(machine_));
  host.set_shape(machine_.spec().offer().shape());
  *host.mutable_updated_at() = context_.stamp();
  const std::string& instance_id = machine_.status().instance_id();
  if (host.tenures().empty() || host.tenures().rbegin()->instance_id() != instance_id) {
    v1::HostRecord::Tenure& tenure = AddKeeping(kTenuresKept, *host.mutable_tenures());
    tenure.set_instance_id(instance_id);
    *tenure.mutable_since() = machine_.meta().created_at();
  }
  host.mutable_tenures()->rbegin()->set_node(machine_.spec().node());
  return host;
}

void HostEdit::AddIncident(const v1::Finding& fault, v1::Remedy remedy) {
  v1::HostRecord::Incident& incident = AddKeeping(kIncidentsKept, *Edit().mutable_incidents());
  *incident.mutable_time() = context_.stamp();
  incident.set_node(machine_.spec().node());
  incident.set_fault(FaultKey(fault));
  incident.set_message(fault.message());
  incident.set_remedy(remedy);
}

void HostEdit::AddMeasurement(v1::HostRecord::Measurement measurement) {
  auto& all = *Edit().mutable_measurements();
  for (v1::HostRecord::Measurement& earlier : all) {
    if (earlier.partner().empty() == measurement.partner().empty()) earlier.clear_log();
  }
  AddKeeping(kMeasurementsKept, all) = std::move(measurement);
}

void HostEdit::MarkReportedBad() { *Edit().mutable_reported_bad_at() = context_.stamp(); }

void ReconcileHost(const v1::HostRecord& host, Context& context) {
  const std::string instance_id =
      host.tenures().empty() ? "" : host.tenures().rbegin()->instance_id();
  const absl::Duration memory =
      host.meta().name() == instance_id ? kInstanceHostMemory : kHostMemory;
  if (!context.Reached(ToTime(host.updated_at()) + memory)) return;
  if (!context.view.MachineOfInstance(instance_id)) return context.Remove(host);
  v1::HostRecord kept = host;
  *kept.mutable_updated_at() = context.stamp();
  context.Put(std::move(kept));
}

}  // namespace mgmt
