// New clusters and new racks.
#include "base/status.h"
#include "base/text.h"
#include "daemon/clusters/edits.h"
#include "daemon/clusters/fabric_choice.h"
#include "daemon/clusters/lookup.h"
#include "daemon/config/instance_type.h"
#include "daemon/services/ask.h"
#include "reconcilers/cluster/roster.h"
#include "reconcilers/offers.h"
#include "reconcilers/requests.h"

namespace mgmt::clusters {
namespace {

absl::StatusOr<std::vector<v1::RackSpec>> RacksFor(const v1::FabricChoice& choice, int count,
                                                   const v1::InstanceType& type,
                                                   const Caller& caller, const Draft& draft) {
  return ChooseRacks(choice, count, draft.cluster, draft.file, [&] {
    const v1::Offer offer = config::OffersOf(type.spec()).front();
    return Ask(caller.parts.cloud, ListFabrics{ScopeOf(offer), offer.zone()});
  });
}

absl::StatusOr<v1::ClusterSpec> SpecFor(const v1::CreateClusterRequest& request,
                                        const Caller& caller, Draft& draft) {
  ASSIGN_OR_RETURN(const v1::InstanceType* type, FindType(request.instance_type(), draft.view));
  const std::string& type_name = type->meta().name();
  if (type->queue().empty()) {
    return absl::InvalidArgumentError(type_name + " is a login type; see `mgmt login create`");
  }
  const v1::Form form = config::FormOf(type->spec(), /*login=*/false);
  const bool has_racks = form == v1::MEMORY_CLUSTERS;
  if (!has_racks && request.has_choice()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the flags for fabrics and racks are for GB200 and GB300, and ", type_name,
                     " is ", type->spec().shape()));
  }
  if (!has_racks && !request.has_count()) {
    return absl::InvalidArgumentError("--count is required for a cluster of " + type_name);
  }
  if (has_racks && request.grow_to() != 0) {
    return absl::InvalidArgumentError("racks grow one by one, so use --targetsize for --grow-to");
  }
  v1::ClusterSpec spec;
  spec.set_name(request.cluster());
  spec.set_instance_type(type_name);
  if (request.grow_to() != request.count()) spec.set_grow_to(request.grow_to());
  RETURN_IF_ERROR(NameNewNodes(request.names(), request.count(), form, spec, draft));
  if (has_racks && (request.has_choice() || request.count() == 0)) {
    ASSIGN_OR_RETURN(const auto racks,
                     RacksFor(request.choice(), request.count(), *type, caller, draft));
    spec.mutable_racks()->Add(racks.begin(), racks.end());
  } else {
    spec.set_size(request.count());
  }
  return spec;
}

// What keeps the cluster from being the one that `asked` would make, or empty.
std::string Mismatch(const v1::ClusterSpec& cluster, const v1::ClusterSpec& asked) {
  if (cluster.instance_type() != asked.instance_type())
    return "the type " + cluster.instance_type();
  if (asked.has_size() && asked.size() != cluster.size()) {
    return absl::StrCat("the size ", cluster.size(), "; see `mgmt clusters resize`");
  }
  if (cluster.grow_to() != asked.grow_to()) return absl::StrCat("--grow-to ", cluster.grow_to());
  if (!std::ranges::is_permutation(cluster.names(), asked.names())) return "other names of nodes";
  const bool same_racks =
      asked.racks_size() == cluster.racks_size() &&
      std::ranges::all_of(asked.racks(), [&](const auto& rack) { return HasRack(cluster, rack); });
  if (asked.has_size() || same_racks) return "";
  return "other racks; see `mgmt clusters add memory-fabric`";
}

absl::Status CheckOwnGroup(const std::string& given, const v1::PermanentCluster& cluster,
                           const View& view) {
  const v1::Offer offer = OfferFor(cluster, "");
  const std::string own = offer.existing_group().empty()
                              ? view.All<v1::Group>().Get(GroupNameOf(offer)).status().id()
                              : offer.existing_group();
  if (given.empty() || given == own) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(
      "all racks of ", cluster.meta().name(), " share ",
      own.empty() ? "a compute cluster that has yet to be made" : "the compute cluster " + own,
      ", so leave out --computeclusterocid"));
}

}  // namespace

absl::Status NameNewNodes(const google::protobuf::RepeatedPtrField<std::string>& names, int count,
                          v1::Form form, v1::ClusterSpec& spec, Draft& draft) {
  if (names.empty()) return absl::OkStatus();
  if (names.size() != count) {
    return absl::InvalidArgumentError(
        absl::StrCat("--count is ", count, ", but --names has ", names.size()));
  }
  if (UsesScaleSets(form)) {
    draft.notes.push_back(
        "--names is ignored: the cloud launches these nodes, and their names "
        "follow from their addresses or trays");
  } else {
    spec.mutable_names()->MergeFrom(names);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::ClusterSpec*> KeptSpec(const Draft& draft) {
  if (v1::ClusterSpec* spec = draft.Spec()) return spec;
  return absl::FailedPreconditionError(
      absl::StrCat("cluster ", draft.cluster, " is on its way out; see `mgmt wait`"));
}

ChangeOrError MakeCluster(const Caller& caller, const v1::CreateClusterRequest& request) {
  return EditCluster(caller, {.dry_run = request.dry_run()}, [&](Draft& draft) -> absl::Status {
    draft.cluster = request.cluster();
    ASSIGN_OR_RETURN(const v1::ClusterSpec asked, SpecFor(request, caller, draft));
    const v1::ClusterSpec* existing = draft.Spec();
    if (!existing) {
      *draft.file.add_clusters() = asked;
      return absl::OkStatus();
    }
    const std::string mismatch = Mismatch(*existing, asked);
    if (mismatch.empty()) return absl::OkStatus();
    return absl::AlreadyExistsError(
        absl::StrCat("cluster ", draft.cluster, " already exists, with ", mismatch));
  });
}

ChangeOrError MakeRacks(const Caller& caller, const v1::AddRacksRequest& request) {
  if (!SaysWhichFabrics(request.choice())) {
    return absl::InvalidArgumentError(
        "choose fabrics with --fabric, --all or the id of a block or an island");
  }
  return EditCluster(caller, {.dry_run = request.dry_run()}, [&](Draft& draft) -> absl::Status {
    ASSIGN_OR_RETURN(const auto* cluster, FindCluster(request.cluster(), draft.view));
    draft.cluster = cluster->meta().name();
    ASSIGN_OR_RETURN(v1::ClusterSpec * spec, KeptSpec(draft));
    if (cluster->blueprint().form() != v1::MEMORY_CLUSTERS) {
      return absl::InvalidArgumentError(
          absl::StrCat("cluster ", draft.cluster, " has no racks; see `mgmt clusters add node`"));
    }
    if (!request.instance_type().empty() && request.instance_type() != spec->instance_type()) {
      return absl::InvalidArgumentError(absl::StrCat("cluster ", draft.cluster, " is of the type ",
                                                     spec->instance_type(), ", and not of ",
                                                     OneLine(request.instance_type(), 64)));
    }
    RETURN_IF_ERROR(CheckOwnGroup(request.group(), *cluster, draft.view));
    ASSIGN_OR_RETURN(const v1::InstanceType* type, FindType(spec->instance_type(), draft.view));
    ASSIGN_OR_RETURN(const auto racks,
                     RacksFor(request.choice(), request.count(), *type, caller, draft));
    for (const v1::RackSpec& rack : racks) {
      const v1::RackSpec* own = RackOn(rack.fabric(), *spec);
      if (!own) {
        *spec->add_racks() = rack;
        spec->clear_size();
      } else if (!request.choice().fabrics().empty() && !HasRack(*spec, rack)) {
        return absl::AlreadyExistsError(
            absl::StrCat(rack.fabric(), " already has the rack ", own->name(), " of ", own->size(),
                         " nodes; see `mgmt clusters resize --memorycluster`"));
      }
    }
    return absl::OkStatus();
  });
}

}  // namespace mgmt::clusters
