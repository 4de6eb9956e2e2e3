// PLACEHOLDER
#include "reconcilers/maintenance/maintenance.h"

namespace mgmt {

void ReconcileMaintenance(Context&) {}
void TendMaintenance(v1::Machine&, Context&) {}
bool IsUnderMaintenance(const v1::Machine&) { return false; }
std::string DescribeMaintenance(const v1::Machine&, const View&) { return "maintenance"; }
void ObserveWindows(const Finished&, absl::Time, View&) {}

}  // namespace mgmt
