#include "daemon/services/applier.h"

#include "base/digest.h"
#include "base/status.h"
#include "daemon/config/cluster_file.h"
#include "daemon/services/ask.h"
#include "providers/oci/oci_provider.h"
#include "reconcilers/controller.h"
#include "reconcilers/declare.h"

namespace mgmt {
namespace {

constexpr absl::Duration kSlurmWait = absl::Minutes(4);

const char* WordFor(SlurmAction action) {
  constexpr const char* kWords[] = {"none", "reconfigure", "restart"};
  return kWords[static_cast<size_t>(action)];
}

}  // namespace

absl::StatusOr<v1::ApplyResponse> Applier::Apply(const v1::ApplyRequest& request,
                                                 const std::string& actor) {
  const auto describe = [&](const v1::Offer& offer) -> absl::StatusOr<v1::Hardware> {
    if (std::optional<v1::Hardware> known = oci::KnownHardware(offer)) return *known;
    return Ask(cloud_, DescribeOffer{offer});
  };
  ASSIGN_OR_RETURN(const config::Declared file,
                   config::ReadClusterFile(request.file_name(), request.content(), {describe}));
  const Sections sections{file.has_queues, file.has_login, file.queues, file.types};

  const std::scoped_lock lock(one_at_a_time_);
  const std::shared_ptr<const Snapshot> before = loop_.engine().snapshot();
  const Context::NewIdFunction new_id = [] { return RandomHex(16); };
  Context trial(before->view, SteadyNow(), new_id);
  ASSIGN_OR_RETURN(v1::ApplyResponse response, Declare(sections, request.prune(), trial));
  response.mutable_notes()->Add(file.notes.begin(), file.notes.end());
  for (const v1::Queue& queue : file.queues) {
    const auto has_nodes = [&](auto& type) {
      return type.queue() == queue.meta().name() && IsOnDemand(type);
    };
    if (!queue.spec().default_() || std::ranges::any_of(file.types, has_nodes)) continue;
    response.add_notes(absl::StrCat("the default queue ", queue.meta().name(),
                                    " has no nodes, so jobs must name another"));
  }
  response.set_slurm_action(WordFor(SlurmAction::kNone));
  const bool concerns_slurm = slurm_ && sections.has_queues;
  if (concerns_slurm) {
    Resources after = before->view;
    for (Write& write : std::move(trial).Finish().writes) after.Apply(std::move(write));
    ASSIGN_OR_RETURN(const SlurmConfigured checked,
                     Ask(*slurm_, ConfigureSlurm{.model = ModelOf(after), .read_only = true}));
    response.set_slurm_action(WordFor(checked.action));
    if (checked.action != SlurmAction::kNone &&
        before->view.controller().spec().pause() == v1::Controller::ALL) {
      response.set_slurm_action(WordFor(SlurmAction::kNone));
      response.add_notes(absl::StrCat("mgmtd is paused, so Slurm gets this change, with a ",
                                      WordFor(checked.action), ", at `mgmt unpause`"));
    }
  }
  if (request.dry_run()) return response;

  const auto declare = [&](const Sections& wanted, bool prune) {
    return loop_.Execute(
        actor, [&](Context& context) { return Declare(wanted, prune, context).status(); });
  };
  RETURN_IF_ERROR(declare(sections, request.prune()));
  const absl::Status live = concerns_slurm ? AwaitSlurm() : absl::OkStatus();
  if (absl::IsInvalidArgument(live)) {
    RETURN_IF_ERROR(Annotate(declare(SectionsOf(before->view), true),
                             absl::StrCat(live.message(), "; the file is stored all the same")));
  }
  RETURN_IF_ERROR(live);
  return response;
}

absl::Status Applier::AwaitSlurm() {
  const int64_t generation = loop_.engine().snapshot()->view.controller().spec().slurm_generation();
  const auto settled = loop_.WaitUntil(
      [&](const Snapshot& snapshot) {
        const v1::Controller& controller = snapshot.view.controller();
        return !slurm_ || controller.spec().pause() == v1::Controller::ALL ||
               controller.status().slurm_generation() >= generation ||
               controller.status().failed_generation() >= generation;
      },
      kSlurmWait);
  constexpr char kStored[] = "the change is stored, and mgmtd keeps trying to give it to Slurm: ";
  if (!settled) return absl::DeadlineExceededError(absl::StrCat(kStored, "it takes very long"));
  const v1::Controller::Status& status = settled->view.controller().status();
  if (status.slurm_generation() >= generation || status.failed_generation() < generation) {
    return absl::OkStatus();
  }
  return status.slurm_refused() ? absl::InvalidArgumentError(status.slurm_error())
                                : absl::AbortedError(kStored + status.slurm_error());
}

}  // namespace mgmt
