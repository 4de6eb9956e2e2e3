#include "sandbox/cloud/swaps.h"

#include "sandbox/cloud/catalog/images.h"
#include "sandbox/cloud/lifecycle.h"
#include "sandbox/cloud/refusal.h"
#include "sandbox/cloud/schema.h"
#include "sandbox/cloud/work_requests.h"

namespace mgmt::emulator {
namespace {

// The first fault of that name that strikes the instance, by any of its names.
Fault* SwapFault(Cloud& cloud, const char* name, const Instance& instance) {
  for (Fault* fault : cloud.faults.Matching(name)) {
    const std::string node = fault->Text("node", instance.id);
    const bool named =
        node == instance.id || node == instance.name || node == instance.vnics.front()->address;
    if (named && fault->Strikes()) return fault;
  }
  return nullptr;
}

}  // namespace

absl::Status CheckSwap(Cloud& cloud, const Instance& instance, const Json& source) {
  if (source["sourceType"] != "image") return MissingParameter("sourceDetails.bootVolumeId");
  if (!source.contains("imageId")) return MissingParameter("sourceDetails.imageId");
  if (instance.preemptible) return InvalidParameter("A preemptible instance cannot be stopped");
  const std::string id = source["imageId"];
  if (const Image* image = cloud.images.Find(id); image != nullptr && image->subscribers) {
    return InvalidParameter("A boot volume cannot be replaced from a marketplace image");
  }
  return CheckImage(cloud, id, *instance.shape, instance.compartment);
}

WorkRequest& BeginSwap(Cloud& cloud, Instance& instance, const Json& source) {
  WorkRequest& work = StartWork(cloud, "UpdateInstance", instance, "UPDATED");
  const bool fails = SwapFault(cloud, "swap-fails", instance) != nullptr;
  if (!fails) instance.next_source = source;
  instance.start_after_stop = instance.state == "RUNNING";
  Enter(cloud, instance, "STOPPING");
  if (const Fault* slow = SwapFault(cloud, "slow-swap", instance)) {
    instance.not_before = absl::Now() + slow->Seconds();
  }
  WhenSettled(cloud, instance, [&cloud, &instance, &work, fails] {
    if (instance.Ended()) return CancelWork(cloud, work);
    FinishWork(cloud, work,
               fails ? Refusal(500, "InternalError", "The replacement failed, and was rolled back")
                     : absl::OkStatus());
  });
  return work;
}

}  // namespace mgmt::emulator
