// Instance configurations.
#include "base/status.h"
#include "sandbox/cloud/api.h"
#include "sandbox/cloud/launch.h"
#include "sandbox/cloud/launch_rules.h"

namespace mgmt::emulator {
namespace {

// A template may leave out what a launch needs, and lacks a launch's deprecated fields.
Json ConfigurationSchema() {
  Json launch = LaunchSchema();
  for (const std::string name : {"availabilityDomain", "compartmentId", "shape"}) {
    launch.erase(name + "*");
    launch[name] = "string";
  }
  for (const char* name : {"imageId", "subnetId", "hostnameLabel", "instanceConfigurationId",
                           "launchVolumeAttachments"}) {
    launch.erase(name);
  }
  launch["createVnicDetails"].erase("vlanId");
  launch["launchMode"] = "=NATIVE|EMULATED|PARAVIRTUALIZED|ACCELERATEDPV|CUSTOM";
  launch["preferredMaintenanceAction"] = "=LIVE_MIGRATE|REBOOT";
  Json schema = WithNameAndTags(R"({
    "compartmentId*": "string", "source*": "=NONE",
    "instanceDetails*": {
      "instanceType*": "=compute", "blockVolumes": "not-emulated",
      "secondaryVnics": "not-emulated"}})");
  schema["instanceDetails*"]["launchDetails"] = std::move(launch);
  return schema;
}

Result CreateInstanceConfiguration(Cloud& cloud, const Call& call) {
  const Json& launch = Section(call.body["instanceDetails"], "launchDetails");
  RETURN_IF_ERROR(CheckMetadata(launch));
  const Shape* shape = FindShape(launch.value("shape", ""));
  if (shape != nullptr && launch.contains("platformConfig")) {
    RETURN_IF_ERROR(CheckPlatformConfig(*shape, launch["platformConfig"]));
  }
  Configuration configuration;
  configuration.launch_details = launch;
  Json fields = cloud.CreateRegional(configuration, "instanceconfiguration", call.body);
  fields["instanceDetails"] = call.body["instanceDetails"];
  fields["deferredFields"] = Json::array();
  configuration.Store(std::move(fields));
  return Show(cloud.configurations.Add(std::move(configuration)));
}

Result GetInstanceConfiguration(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(const Configuration* configuration, Named(cloud.configurations, call));
  return Show(*configuration);
}

Result ListInstanceConfigurations(Cloud& cloud, const Call& call) {
  const auto wanted = [&](const Configuration& configuration) { return call.Wants(configuration); };
  return Page(cloud, call, cloud.configurations, wanted, [](const Configuration& configuration) {
    return Serialize(PickFields(
        configuration.Parsed(),
        {"id", "compartmentId", "displayName", "timeCreated", "freeformTags", "definedTags"}));
  });
}

Result DeleteInstanceConfiguration(Cloud& cloud, const Call& call) {
  ASSIGN_OR_RETURN(Configuration* const configuration, Named(cloud.configurations, call));
  RETURN_IF_ERROR(CheckEtag(cloud, call, *configuration));
  for (Table<ScaleSet>* sets : {&cloud.pools, &cloud.memory_clusters}) {
    for (const ScaleSet& set : *sets) {
      if (set.configuration == configuration && !set.Ended() &&
          cloud.faults.On("template-in-use")) {
        return Refusal(409, "Conflict",
                       absl::StrCat(configuration->id, " is associated with ", set.id));
      }
    }
  }
  configuration->purged = true;
  return NoContent();
}

}  // namespace

std::vector<Operation> ConfigurationOperations() {
  return {
      {"CreateInstanceConfiguration", "POST /20160918/instanceConfigurations",
       CreateInstanceConfiguration, "", ConfigurationSchema(), Trait::kRetryToken},
      {"GetInstanceConfiguration", "GET /20160918/instanceConfigurations/{}",
       GetInstanceConfiguration},
      {"ListInstanceConfigurations", "GET /20160918/instanceConfigurations",
       ListInstanceConfigurations, "compartmentId* limit page sortBy sortOrder"},
      {"DeleteInstanceConfiguration", "DELETE /20160918/instanceConfigurations/{}",
       DeleteInstanceConfiguration},
  };
}

}  // namespace mgmt::emulator
