#include "daemon/clusters/fresh.h"

#include "base/status.h"
#include "daemon/clusters/lookup.h"

namespace mgmt::clusters {
namespace {

// A source's error may be from before the call, so it gets this long to be tried again.
constexpr absl::Duration kErrorGrace = absl::Seconds(6);
constexpr absl::Duration kLongestRead = absl::Minutes(3);

}  // namespace

std::vector<Source> ListingSources(const View& view) {
  std::set<Scope> scopes = DeclaredScopes(view);
  view.readings.ForEach([&](const std::string& name, const Reading&) {
    const Source source = Source::FromName(name);
    if (source.type == Source::Type::kInstances) scopes.insert(source.scope);
  });
  std::vector<Source> sources;
  for (const Scope& scope : scopes) sources.push_back(InstancesIn(scope));
  return sources;
}

absl::StatusOr<SharedSnapshot> ReadAfresh(RunningLoop& loop, const std::vector<Source>& sources) {
  absl::Time since;
  RETURN_IF_ERROR(loop.Execute("", [&](Context& context) {
    since = context.now;
    for (const Source& source : sources) context.Fresh(source, since);
    return absl::OkStatus();
  }));
  for (const Source& source : sources) {
    const auto is_fresh = [&](const Snapshot& now) {
      return now.view.ReadingOf(source).started_at >= since;
    };
    const auto has_ended = [&](const Snapshot& now) {
      return is_fresh(now) || !now.view.ReadingOf(source).error.empty();
    };
    if (loop.WaitUntil(is_fresh, kErrorGrace)) continue;
    const SharedSnapshot ended = loop.WaitUntil(has_ended, kLongestRead);
    if (ended && is_fresh(*ended)) continue;
    return absl::AbortedError(
        absl::StrCat(source.type == Source::Type::kInstances
                         ? "cannot list the instances of " + source.scope.project
                     : source.type == Source::Type::kMaintenance
                         ? "cannot list the maintenance events of " + source.scope.project
                     : source.type == Source::Type::kSlurmJobs ? "cannot read Slurm's jobs"
                                                               : "cannot read Slurm's nodes",
                     ": ", ended ? ended->view.ReadingOf(source).error : "it takes very long"));
  }
  return loop.engine().snapshot();
}

absl::StatusOr<SharedSnapshot> ReadSlurmFor(v1::IfBusy if_busy, RunningLoop& loop) {
  if (!v1::IfBusy_IsValid(if_busy)) return absl::InvalidArgumentError("if_busy has no such value");
  if (!loop.engine().snapshot()->view.has_slurm) return loop.engine().snapshot();
  absl::StatusOr<SharedSnapshot> fresh = ReadAfresh(loop, {kSlurmNodes, kSlurmJobs});
  if (fresh.ok()) return fresh;
  if (if_busy != v1::REFUSE) return loop.engine().snapshot();
  return Annotate(fresh.status(), "the nodes may have jobs, so this needs --force");
}

}  // namespace mgmt::clusters
