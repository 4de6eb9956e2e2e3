// What an oci-hpc controller runs. Its tags say which instances are its own. Its sets may have no
// tags, so they are found by their members.
#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/match.h"
#include "providers/oci/errors.h"
#include "providers/oci/scale_sets/sight.h"
#include "providers/oci/shapes.h"

namespace mgmt::oci {
namespace {

using SurveyedSet = v1::Survey::Set;

constexpr char kStackTag[] = "controller_name";

Call SurveyCall(const char* operation, const char* path, const Scope& scope) {
  return {.operation = operation,
          .region = scope.region,
          .path = path,
          .query = {{"compartmentId", scope.project}}};
}

v1::Survey::Host ToHost(const Json& row, const Scope& scope) {
  const Instance instance = ToInstance(row);
  v1::Survey::Host host;
  host.set_instance_id(instance.id);
  host.set_name(instance.display_name);
  host.set_running(instance.state == Instance::State::kRunning);
  for (const auto& [key, value] : Member(row, "freeformTags").items()) {
    if (value.is_string()) (*host.mutable_tags())[key] = value.get<std::string>();
  }
  v1::Offer& offer = *host.mutable_offer();
  offer.set_region(scope.region);
  offer.set_project(scope.project);
  offer.set_zone(instance.zone);
  offer.set_shape(instance.shape);
  offer.set_image(instance.image);
  offer.set_preemptible(instance.preemptible);
  offer.set_smt(Member(Member(row, "platformConfig"), "isSymmetricMultiThreadingEnabled") != false);
  offer.set_boot_volume_gb(CountOf(Member(row, "sourceDetails"), "bootVolumeSizeInGBs"));
  if (IsFlexible(instance.shape)) {
    offer.set_cores(CountOf(Member(row, "shapeConfig"), "ocpus"));
    offer.set_memory_gb(CountOf(Member(row, "shapeConfig"), "memoryInGBs"));
  }
  return host;
}

Task<SurveyedSet> SurveyScaleSet(v1::Form form, const Scope& scope, const Json& row) {
  ScaleSetRef ref{.form = form, .id = TextOf(row, "id")};
  ref.offer.set_region(scope.region);
  ref.offer.set_project(scope.project);
  return [ref](const Then<SurveyedSet>& then) {
    return Look(ref, [ref, then](const Sight& sight) {
      SurveyedSet set;
      set.set_form(ref.form);
      set.set_id(ref.id);
      set.set_name(TextOf(sight.set_object, "displayName"));
      set.set_template_id(sight.template_id());
      set.set_fabric(TextOf(sight.set_object, "gpuMemoryFabricId"));
      const Json& places = Member(sight.set_object, "placementConfigurations");
      const bool placed = places.is_array() && !places.empty();
      set.set_group(TextOf(placed ? places.front() : sight.set_object, "computeClusterId"));
      *set.mutable_members() = sight.state.members();
      return then({set});
    });
  };
}

// Only a filter of the listing tells which compute cluster an instance is in.
Task<SurveyedSet> SurveyComputeCluster(const Scope& scope, const Json& row) {
  SurveyedSet empty;
  empty.set_form(v1::COMPUTE_CLUSTER);
  empty.set_id(TextOf(row, "id"));
  empty.set_name(TextOf(row, "displayName"));
  Call call = SurveyCall("ListInstances", "/instances", scope);
  call.query["computeClusterId"] = empty.id();
  return [=](const Then<SurveyedSet>& then) {
    return ListRows(
        call, [](const Json& instance) { return ToInstance(instance).live(); },
        [=](const std::vector<Json>& instances) {
          SurveyedSet set = empty;
          for (const Json& instance : instances) set.add_members(TextOf(instance, "id"));
          return then({set});
        });
  };
}

Task<SurveyedSet> SurveyForm(v1::Form form, const Scope& scope) {
  const Call call = form == v1::COMPUTE_CLUSTER
                        ? SurveyCall("ListComputeClusters", "/computeClusters", scope)
                        : ListSetsCall(*FormOf(form), scope);
  return [=](const Then<SurveyedSet>& then) {
    return ListRows(
        call,
        [](const Json& row) { return !IsOver(PhaseOf(row)) && TextOf(row, "poolType") != "GMC"; },
        [=](const std::vector<Json>& rows) {
          std::vector<Task<SurveyedSet>> looks;
          for (const Json& row : rows) {
            looks.push_back(form == v1::COMPUTE_CLUSTER ? SurveyComputeCluster(scope, row)
                                                        : SurveyScaleSet(form, scope, row));
          }
          return InTurn<SurveyedSet>(looks, then);
        });
  };
}

// An instance belongs to the first of these that lists it: a cluster network before its pool, and
// any scale set before the compute cluster that it is in. A form that none of the shapes can have
// is left out, and needs no permission.
std::vector<Task<SurveyedSet>> PlanSurvey(const v1::Survey& survey, const Scope& scope) {
  const auto any_shape_has = [&](absl::string_view part) {
    return std::any_of(survey.hosts().begin(), survey.hosts().end(), [&](const auto& host) {
      return absl::StrContains(host.offer().shape(), part);
    });
  };
  std::vector<Task<SurveyedSet>> forms;
  if (any_shape_has("BM.")) forms.push_back(SurveyForm(v1::CLUSTER_NETWORK, scope));
  if (any_shape_has("GPU.GB")) forms.push_back(SurveyForm(v1::MEMORY_CLUSTERS, scope));
  forms.push_back(SurveyForm(v1::INSTANCE_POOL, scope));
  if (any_shape_has("BM.")) forms.push_back(SurveyForm(v1::COMPUTE_CLUSTER, scope));
  return forms;
}

v1::Survey WithSets(v1::Survey survey, const std::vector<SurveyedSet>& sets) {
  std::set<std::string> hosts;
  for (const v1::Survey::Host& host : survey.hosts()) hosts.insert(host.instance_id());
  std::set<std::string> claimed;
  for (const SurveyedSet& listed : sets) {
    SurveyedSet set = listed;
    set.clear_members();
    bool of_the_stack = false;
    for (const std::string& member : listed.members()) {
      if (!claimed.insert(member).second) continue;
      set.add_members(member);
      of_the_stack |= hosts.contains(member);
    }
    if (of_the_stack) *survey.add_sets() = std::move(set);
  }
  return survey;
}

Next SurveyAround(const std::vector<v1::Survey::Host>& listed, const Scope& scope,
                  const v1::Survey& begun) {
  if (listed.empty()) return begun;
  std::map<std::string, v1::Survey::Host> hosts;
  for (const v1::Survey::Host& host : listed) hosts[host.instance_id()] = host;
  std::vector<std::string> ids;
  for (const auto& [id, host] : hosts) ids.push_back(id);
  return LocateInstances(scope, ids, [hosts, scope, begun](const std::vector<Address>& addresses) {
    std::map<std::string, v1::Survey::Host> located = hosts;
    for (const Address& each : addresses) {
      located.at(each.instance).set_address(each.address);
      located.at(each.instance).mutable_offer()->set_subnet(each.subnet);
    }
    const auto survey = std::make_shared<v1::Survey>(begun);
    for (auto& [id, host] : located) *survey->add_hosts() = std::move(host);
    return InTurn<SurveyedSet>(
        PlanSurvey(*survey, scope),
        [survey](const std::vector<SurveyedSet>& sets) -> Next { return WithSets(*survey, sets); });
  });
}

Next SurveyInstances(const SurveyStack& effect, const v1::Survey& begun) {
  const auto pick = [effect](const Json& row) -> std::optional<v1::Survey::Host> {
    const Instance instance = ToInstance(row);
    if (instance.id.empty() || !instance.live() ||
        TagOf(row, kStackTag) != effect.controller_name) {
      return std::nullopt;
    }
    return ToHost(row, effect.scope);
  };
  return List<v1::Survey::Host>(
      {SurveyCall("ListInstances", "/instances", effect.scope), pick,
       [scope = effect.scope, begun](const std::vector<v1::Survey::Host>& hosts) {
         return SurveyAround(hosts, scope, begun);
       }});
}

Next ExplainRules(const Failure& failure, int /*status*/) {
  return WithHint(failure,
                  "check that the IAM policy lets the controller manage cloudevents-rules");
}

}  // namespace

Next Begin(const SurveyStack& effect, Context&) {
  if (effect.controller_name.empty()) {
    return Failure{Failure::Kind::kInvalid, "the other controller's name is empty"};
  }
  Call call = SurveyCall("ListRules", "/rules", effect.scope);
  call.service = Service::kEvents;
  // The most that this service takes.
  call.query["limit"] = "50";
  return ListRows(
      std::move(call),
      [name = effect.controller_name](const Json& row) {
        return TagOf(row, kStackTag) == name && !absl::StartsWith(StateOf(row), "DELET");
      },
      [effect](const std::vector<Json>& rows) {
        v1::Survey survey;
        for (const Json& row : rows) {
          v1::Survey::Rule& rule = *survey.add_rules();
          rule.set_id(TextOf(row, "id"));
          rule.set_name(TextOf(row, "displayName"));
          rule.set_enabled(Member(row, "isEnabled") == true);
        }
        return SurveyInstances(effect, survey);
      },
      ExplainRules);
}

Next Begin(const SwitchRule& effect, Context&) {
  return Do({.call = {.operation = "UpdateRule",
                      .service = Service::kEvents,
                      .region = effect.scope.region,
                      .method = "PUT",
                      .path = "/rules/" + UrlEscape(effect.rule_id),
                      .body = DumpJson({{"isEnabled", effect.enabled}})},
             .on_success = Acknowledge,
             .on_failure = ExplainRules});
}

}  // namespace mgmt::oci
