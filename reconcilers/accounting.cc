#include "reconcilers/accounting.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace mgmt {
namespace {

// How soon a change that someone made with sacctmgr is undone.
constexpr absl::Duration kAccountingInterval = absl::Minutes(10);
constexpr size_t kChangesNamed = 10;

}  // namespace

std::string SummaryOf(const std::vector<AccountingSynced::Change>& changes) {
  std::vector<std::string> parts;
  for (size_t i = 0; i < std::min(changes.size(), kChangesNamed); ++i) {
    parts.push_back(absl::StrCat(changes[i].action, " ", changes[i].kind, " ", changes[i].name));
  }
  if (changes.size() > parts.size()) {
    parts.push_back(absl::StrCat("and ", changes.size() - parts.size(), " more"));
  }
  return absl::StrJoin(parts, ", ");
}

int64_t RenewAccounting(Context& context) {
  v1::Controller controller = context.view.controller();
  v1::Controller::Spec& spec = *controller.mutable_spec();
  spec.set_accounting_generation(spec.accounting_generation() + 1);
  context.Put(controller);
  return spec.accounting_generation();
}

SyncAccounting AccountingOf(const Resources& resources) {
  return {.site = resources.SiteWith({"accounting", "users"}),
          .generation = resources.controller().spec().accounting_generation()};
}

bool AwaitsSlurm(const v1::Controller& controller) {
  const int64_t wanted = controller.spec().slurm_generation();
  const v1::Controller::Status& status = controller.status();
  return status.slurm_generation() < wanted &&
         (status.failed_generation() < wanted || status.slurm_refused());
}

void KeepAccountingCurrent(v1::Controller& controller, Context& context) {
  const v1::Controller::Spec& spec = controller.spec();
  if (spec.accounting_generation() == 0) return;
  v1::Controller::Status& status = *controller.mutable_status();
  for (const auto& reply : context.Results<SyncAccounting>()) {
    const std::string error = reply.failure ? reply.failure->message : "";
    if (!error.empty() && error != status.accounting_error()) {
      context.Warn("AccountingNotSynced", error);
    }
    if (reply.value && !reply.value->changes.empty()) {
      context.Note("AccountingSynced", SummaryOf(reply.value->changes));
    }
    status.set_accounting_error(error);
    status.set_accounting_generation(reply.effect->generation);
  }
  if (AwaitsSlurm(controller) || context.InFlight<SyncAccounting>()) return;
  if (status.accounting_generation() != spec.accounting_generation() ||
      !status.accounting_error().empty() ||
      context.Reached(context.view.accounting_checked_at + kAccountingInterval)) {
    context.Do(AccountingOf(context.view));
  }
}

}  // namespace mgmt
