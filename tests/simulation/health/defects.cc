#include "tests/simulation/health/defects.h"

namespace mgmt::simulation {

v1::Gate Defect::shown_by() const {
  if (kind == Kind::kSlowLink) return v1::FULL_GATE;
  return kind == Kind::kSlowGpu ? v1::ACTIVE_GATE : v1::PASSIVE_GATE;
}

v1::Finding Defect::finding() const {
  struct Row {
    const char* check;
    const char* code;
    v1::Finding::Severity severity;
    std::vector<v1::Remedy> remedies;
  };
  // By Kind.
  static const auto* const kRows = new std::vector<Row>{
      {"xid", "13", v1::Finding::WARNING, {}},
      {"fabric_manager", "", v1::Finding::FAULT, {v1::RESTART_SERVICE, v1::RESET_GPU, v1::REBOOT}},
      {"xid", "119", v1::Finding::FATAL, {v1::RESET_GPU, v1::REBOOT, v1::REPLACE}},
      {"xid", "79", v1::Finding::FATAL, {v1::REBOOT, v1::REPLACE}},
      {"allreduce", "", v1::Finding::FAULT, {v1::REBOOT, v1::REPLACE}},
      {"pair_allreduce", "", v1::Finding::FAULT, {v1::REBOOT, v1::REPLACE}}};
  const Row& row = (*kRows)[static_cast<size_t>(kind)];
  v1::Finding finding;
  finding.set_check(row.check);
  finding.set_code(row.code);
  finding.set_severity(row.severity);
  finding.set_message(std::string(row.check) + " " + row.code + " fails");
  for (const v1::Remedy remedy : row.remedies) finding.add_remedies(remedy);
  return finding;
}

}  // namespace mgmt::simulation
