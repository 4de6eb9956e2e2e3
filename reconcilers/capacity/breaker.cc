#include "reconcilers/capacity/breaker.h"

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"

namespace mgmt {
namespace {

constexpr int kFailuresToOpen = 3;
constexpr absl::Duration kFirstProbe = absl::Minutes(2);
constexpr absl::Duration kLongestProbe = absl::Hours(2);

// A large launch is bound to meet a bad host now and then.
bool IsExcused(const v1::Launch& launch) {
  return launch.status().failed_boots() <= launch.spec().nodes_size() / 10;
}

// Null for a machine that says nothing about the type as it is declared now.
const v1::InstanceType* TypeJudgedBy(const v1::Machine& machine, const View& view) {
  const auto* type = view.Find<v1::InstanceType>(machine.spec().instance_type());
  if (!type || WasTakenBack(machine)) return nullptr;
  return CreatedAt(machine) >= ToTime(type->status().breaker().reset_at()) ? type : nullptr;
}

}  // namespace

std::string BreakerReason(const v1::InstanceType& type) {
  const v1::Breaker& breaker = type.status().breaker();
  return absl::StrCat("the breaker is open after ", breaker.failures(),
                      " failed boots, the last because ", breaker.last_failure());
}

bool RecordFailedBoot(const v1::Machine& machine, const std::string& cause, Context& context) {
  const v1::InstanceType* judged = TypeJudgedBy(machine, context.view);
  if (!judged) return false;
  if (const auto* stored = context.view.Find<v1::Launch>(machine.spec().launch())) {
    v1::Launch launch = *stored;
    launch.mutable_status()->set_failed_boots(launch.status().failed_boots() + 1);
    context.Put(launch);
    if (IsExcused(launch)) return false;
  }
  v1::InstanceType type = *judged;
  v1::Breaker& breaker = *type.mutable_status()->mutable_breaker();
  breaker.set_failures(breaker.failures() + 1);
  breaker.set_last_failure(absl::StrCat(machine.spec().node(), " ", cause));
  const bool opens = IsOpen(breaker) ? CreatedAt(machine) >= ToTime(breaker.probe_at())
                                     : breaker.failures() >= kFailuresToOpen;
  if (opens) {
    const absl::Duration wait =
        std::min(kFirstProbe * (1 << std::min(breaker.trips(), 10)), kLongestProbe);
    breaker.set_trips(breaker.trips() + 1);
    *breaker.mutable_probe_at() = ToProto(context.now + wait);
    context
        .Warn("BreakerOpen", absl::StrCat(BreakerReason(type), " (one node is tried again in ",
                                          absl::FormatDuration(wait), ")"))
        .set_instance_type(type.meta().name());
  }
  context.Put(type);
  return opens || breaker.failures() == 1;
}

void RecordConsole(const v1::Machine& machine, const std::string& console, Context& context) {
  const v1::InstanceType* judged = TypeJudgedBy(machine, context.view);
  if (!judged) return;
  v1::InstanceType type = *judged;
  // The schema's strings must be UTF-8, and a console holds any bytes.
  std::string text = console;
  std::erase_if(text, [](char c) { return !absl::ascii_isprint(c) && c != '\n' && c != '\t'; });
  type.mutable_status()->mutable_breaker()->set_console(text);
  context.Put(type);
}

void RecordWholeLaunch(const v1::Launch& launch, Context& context) {
  if (IsExcused(launch)) CloseBreaker(launch.spec().instance_type(), context);
}

void CloseBreaker(const std::string& instance_type, Context& context) {
  v1::InstanceType type = context.view.All<v1::InstanceType>().Get(instance_type);
  if (!type.status().has_breaker()) return;
  v1::Breaker& breaker = *type.mutable_status()->mutable_breaker();
  if (IsOpen(breaker)) {
    context.Note("BreakerClosed", "a node has joined").set_instance_type(type.meta().name());
  } else {
    // A probe proves too little to shorten the next wait: the fault may hit only some boots.
    breaker.clear_trips();
  }
  breaker.clear_failures();
  breaker.clear_probe_at();
  context.Put(type);
}

}  // namespace mgmt
