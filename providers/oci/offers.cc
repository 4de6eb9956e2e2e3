// What an offer's machines have, and how many more of them the tenancy may have.
#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "base/text.h"
#include "providers/oci/operations.h"
#include "providers/oci/platform.h"
#include "providers/oci/shapes.h"

namespace mgmt::oci {
namespace {

Failure InvalidOffer(const std::string& message) {
  return {Failure::Kind::kInvalid, OneLine(message)};
}

Failure UnknownShape(const v1::Offer& offer, const ShapeCatalog::Shapes& shapes) {
  std::vector<std::string> names = BuiltInShapeNames();
  for (const auto& [name, shape] : shapes) names.push_back(name);
  const std::string nearest = NearestSpelling(offer.shape(), names);
  return InvalidOffer(absl::StrCat("OCI offers no shape '", OneLine(offer.shape(), 100), "'",
                                   offer.zone().empty() ? "" : " in " + offer.zone(),
                                   nearest.empty() ? "" : "; did you mean " + nearest + "?"));
}

std::optional<Failure> CheckFlexibleSize(const v1::Offer& offer, const ListedShape& shape) {
  const double ocpus = shape.OcpusFor(offer);
  if (ocpus < shape.ocpu_range.min || ocpus > shape.ocpu_range.max) {
    return InvalidOffer(absl::StrCat(shape.name, " takes ", shape.ocpu_range.min, " to ",
                                     shape.ocpu_range.max, " OCPUs, not ", ocpus));
  }
  if (shape.MemoryFor(offer) == 0) {
    return InvalidOffer(shape.name + " has no default amount of memory; set instance_pool_memory");
  }
  const double least = std::max(shape.memory_range.min, shape.memory_per_ocpu_range.min * ocpus);
  const double most = std::min(shape.memory_range.max, shape.memory_per_ocpu_range.max * ocpus);
  if (offer.memory_gb() > 0 && (offer.memory_gb() < least || offer.memory_gb() > most)) {
    return InvalidOffer(absl::StrCat(shape.name, " with ", ocpus, " OCPUs takes ", least, " to ",
                                     most, " GB of memory, not ", offer.memory_gb()));
  }
  return std::nullopt;
}

Next DescribeListed(const v1::Offer& offer, const ListedShape& shape) {
  if (IsFlexible(shape.name)) {
    if (const std::optional<Failure> failure = CheckFlexibleSize(offer, shape)) return *failure;
  }
  const int cores = static_cast<int>(shape.OcpusFor(offer)) * CoresPerOcpu(shape.name);
  const int memory_gb = static_cast<int>(shape.MemoryFor(offer));
  if (cores == 0 || memory_gb == 0) {
    return InvalidOffer(absl::StrCat("OCI does not say what CPUs and memory ", shape.name, " has"));
  }
  v1::Hardware hardware;
  // The list gives no count of sockets. Bare metal nearly always has two.
  hardware.set_sockets(absl::StartsWith(shape.name, "BM.") && cores % 2 == 0 ? 2 : 1);
  hardware.set_cores_per_socket(EnabledCores(offer, cores / hardware.sockets()));
  hardware.set_threads_per_core(ThreadsPerCore(offer));
  hardware.set_memory_gb(memory_gb);
  hardware.set_gpus(shape.gpus);
  if (shape.gpus > 0) hardware.set_gpu_model(shape.gpu_model);
  return hardware;
}

// How much of a limit one instance takes. Zero for the limits of reservations and dedicated hosts.
double UseOfLimit(const std::string& limit, const v1::Offer& offer, const ListedShape& shape) {
  if (absl::StrContains(limit, "reserv") || absl::StartsWith(limit, "dvh-")) return 0;
  if (absl::StrContains(limit, "-core-")) return shape.OcpusFor(offer);
  if (absl::StrContains(limit, "-memory-")) return shape.MemoryFor(offer);
  return absl::StartsWith(limit, "gpu") ? shape.gpus : 1;
}

// Missing, forbidden, or of another scope than its name suggests.
bool IsUnreadableLimit(int status) { return status == 400 || status == 403 || status == 404; }

Task<Allowance> ReadLimit(const std::string& limit, const v1::Offer& offer, double use) {
  const bool regional = absl::StrContains(limit, "-regional-");
  const Call call{
      .operation = "GetResourceAvailability",
      .service = Service::kLimits,
      .region = offer.region(),
      .path = absl::StrCat("/services/compute/limits/", UrlEscape(limit), "/resourceAvailability"),
      .query = {{"compartmentId", offer.project()},
                {"availabilityDomain", regional ? "" : offer.zone()}}};
  return [=](const Then<Allowance>& then) {
    return Do(
        {.call = call,
         .on_success =
             [=](const HttpReply& reply) {
               const std::optional<double> left = NumberOf(ParseJson(reply.body), "available");
               if (!left) return then({});
               return then({Allowance{static_cast<int>(std::clamp(*left / use, 0.0, 1e9)), limit}});
             },
         .on_failure = [=](const Failure& failure, int status) -> Next {
           if (IsUnreadableLimit(status)) return then({});
           return failure;
         }});
  };
}

Next ReadLimits(const v1::Offer& offer, const ListedShape& shape) {
  std::vector<Task<Allowance>> reads;
  for (const std::string& limit : shape.limit_names) {
    const double use = UseOfLimit(limit, offer, shape);
    if (use > 0) reads.push_back(ReadLimit(limit, offer, use));
  }
  return InTurn<Allowance>(reads, [](const std::vector<Allowance>& allowances) -> Next {
    if (allowances.empty()) return Allowance{};
    return *std::ranges::min_element(allowances, {},
                                     [](const Allowance& each) { return *each.machines; });
  });
}

}  // namespace

Next Begin(const DescribeOffer& effect, Context& context) {
  if (const std::optional<Failure> fault = BiosFault(effect.offer)) return *fault;
  if (const std::optional<v1::Hardware> known = KnownHardware(effect.offer)) return *known;
  return context.shapes.With(effect.offer, /*recheck_missing=*/true,
                             [offer = effect.offer](const ShapeCatalog::Shapes& shapes) -> Next {
                               if (!shapes.contains(offer.shape()))
                                 return UnknownShape(offer, shapes);
                               return DescribeListed(offer, shapes.at(offer.shape()));
                             });
}

Next Begin(const CheckLimits& effect, Context& context) {
  // A reservation was counted against the limits when it was made.
  if (!effect.offer.capacity_reservation().empty()) return Allowance{};
  return context.shapes.With(
      effect.offer, /*recheck_missing=*/false,
      [offer = effect.offer](const ShapeCatalog::Shapes& shapes) -> Next {
        if (!shapes.contains(offer.shape())) return Allowance{};
        return ReadLimits(offer, shapes.at(offer.shape()));
      },
      [](const Failure& failure, int status) -> Next {
        if (IsUnreadableLimit(status)) return Allowance{};
        return failure;
      });
}

}  // namespace mgmt::oci
