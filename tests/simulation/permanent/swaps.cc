// Boot volume swaps, in the cloud and on the host.
#include "absl/strings/str_cat.h"
#include "tests/simulation/world.h"

namespace mgmt::simulation {

Reply CloudWorld::Handle(const SwapBootVolume& swap, const std::any&) {
  if (!Visible(swap.instance_id)) return Outcome(NoSuchInstance());
  const std::string operation = "swap-" + swap.retry_token;
  if (operations_.contains(operation)) return Outcome(operation);
  Record& record = records_.at(swap.instance_id);
  const Image image = images[swap.image];
  if (image == Image::kRefused || image == Image::kLacksShape) {
    return Outcome(Failure{Failure::Kind::kInvalid, "the image does not fit"});
  }
  if (record.instance.state != Instance::State::kRunning) {
    return Outcome(Failure{Failure::Kind::kUnavailable, "the instance is not running"});
  }
  journal_.Log(absl::StrCat("cloud: ", swap.instance_id, " is swapped to ", swap.image));
  hooks_.swapping(record);
  operations_[operation] = {};
  ++record.reboots;
  Stop(swap.instance_id);
  timeline_.After(boot_time, [=, this, &record] {
    const bool fails = image == Image::kRolledBack || !record.instance.live();
    operations_[operation] = {.done = true, .error = fails ? "it was rolled back" : ""};
    if (!record.instance.live()) return;
    if (!fails) {
      hooks_.wiping(record);
      ++record.swaps;
      record.instance.image = swap.image;
    }
    Reboot(swap.instance_id);
  });
  return Outcome(operation);
}

Reply CloudWorld::Handle(const ReadOperation& read, const std::any&) {
  return Outcome(operations_.at(read.operation_id));
}

Reply CloudWorld::Handle(const AddImageShape& add, const std::any&) {
  if (images[add.image] == Image::kLacksShape) images.erase(add.image);
  return Outcome(Succeeded{});
}

std::string AgentKeyOf(const CloudWorld::Record& record) {
  return record.swaps == 0 ? record.instance.id
                           : absl::StrCat(record.instance.id, "-", record.swaps);
}

void World::CheckSwap(const CloudWorld::Record& record) {
  CheckTouch(record);
  CheckInterruption(record, "swapped");
}

void World::Wipe(const CloudWorld::Record& record) {
  Life& life = lives_[record.instance.id];
  life = {.node = life.node, .joined = life.joined, .serviced_at = timeline.now()};
  if (faulty_images.contains(record.instance.image)) defects.erase(record.serial);
}

}  // namespace mgmt::simulation
