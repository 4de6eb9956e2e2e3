// What a node adds to a support bundle.
#pragma once

#include <stop_token>
#include <string>

#include "agent/checks/checker.h"
#include "mgmt/v1/health.pb.h"

namespace mgmt::agent::health {

struct DiagnosticSources {
  std::string dir;
  std::string run_dir;
  checks::Boundary boundary;
  v1::HealthOrder order;
  v1::HealthReport report;
};

// Sections, each after a zero byte and a line with its file's name, in at most `limit` bytes. Long
// ones lose their start. It takes at most half a minute, also with a GPU that hangs.
std::string CollectDiagnostics(const DiagnosticSources& sources, size_t limit,
                               const std::stop_token& stop);

}  // namespace mgmt::agent::health
