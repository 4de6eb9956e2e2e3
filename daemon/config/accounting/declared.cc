#include "daemon/config/accounting/declared.h"

#include "providers/slurm/accounting/declaration.h"

namespace mgmt::config {
namespace {

std::set<std::string> DeclaredNames(const v1::Site& site, slurm::accounting::Kind kind,
                                    const char* built_in) {
  std::set<std::string> names = {built_in};
  for (const auto& [id, values] : slurm::accounting::Declare(site, "", absl::UnixEpoch()).entries) {
    if (id.kind == kind) names.insert(id.name);
  }
  return names;
}

}  // namespace

std::set<std::string> DeclaredQos(const v1::AccountingSpec& spec) {
  v1::Site site;
  *site.mutable_accounting()->mutable_qoses() = spec.qoses();
  return DeclaredNames(site, slurm::accounting::Kind::kQos, "normal");
}

std::set<std::string> DeclaredAccounts(const v1::AccountingSpec& spec) {
  v1::Site site;
  *site.mutable_accounting()->mutable_accounts() = spec.accounts();
  return DeclaredNames(site, slurm::accounting::Kind::kAccount, "root");
}

}  // namespace mgmt::config
