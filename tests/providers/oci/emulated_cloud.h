#pragma once

#include "sandbox/cloud/emulator.h"
#include "tests/providers/oci/fixtures.h"

namespace mgmt::oci {

// The emulator, with TLS and with all that TestOffer names.
class EmulatedCloud {
 public:
  explicit EmulatedCloud(emulator::Machines* machines = nullptr)
      : emulator_(Must(emulator::Emulator::Start({.dir = dir_ / "cloud", .machines = machines}))) {
    Must(emulator_->WriteConfig(dir_ / "config"));
    emulator_->DeclareCompartment(kCompartment);
    emulator_->DeclareAvailabilityDomain(kZone);
    emulator_->DeclareImage(kImage);
    Must(emulator_->DeclareSubnet(kSubnet));
  }

  emulator::Emulator* operator->() { return emulator_.get(); }

  Options ProviderOptions(const std::string& auth = "api_key") const {
    v1::OciSettings settings;
    settings.set_auth(auth);
    settings.set_config_file(dir_ / "config");
    settings.set_endpoint(emulator_->endpoint());
    settings.set_ca_file(emulator_->ca_file());
    settings.set_metadata_url(emulator_->metadata_url());
    return TestOptions(settings);
  }

  void Fault(const std::string& name, const std::map<std::string, std::string>& settings = {}) {
    Must(emulator_->SetFault(name, settings));
  }

  // The cloud's own record of an instance.
  Json Truth(const std::string& id) {
    for (const Json& instance : emulator_->Instances()) {
      if (TextOf(instance, "id") == id) return instance;
    }
    FAIL("there is no instance " << id);
    return nullptr;
  }

 private:
  TempDir dir_;
  std::unique_ptr<emulator::Emulator> emulator_;
};

inline bool Reaches(Driver& driver, const std::string& id, Instance::State state) {
  return testing::Eventually(
      [&] { return driver.Succeed(GetInstance{kScope, id}).state == state; });
}

// Launches machines `first` to `last` at once, and gives their instances' ids.
inline std::vector<std::string> LaunchTogether(Driver& driver, int first, int last) {
  std::vector<Effect> launches;
  for (int number = first; number <= last; ++number) launches.emplace_back(TestLaunch(number));
  std::vector<std::string> ids;
  for (const Outcome& outcome : driver.FinishTogether(launches)) {
    if (const auto* failure = std::get_if<Failure>(&outcome)) FAIL(failure->message);
    ids.push_back(std::get<Launched>(outcome).instance.id);
  }
  return ids;
}

}  // namespace mgmt::oci
