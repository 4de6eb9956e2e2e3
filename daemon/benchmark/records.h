// Benchmarks as they are kept: CheckRuns with that purpose.
#pragma once

#include "absl/status/statusor.h"
#include "mgmt/v1/benchmarks.pb.h"
#include "reconcilers/context.h"

namespace mgmt::benchmark {

// Null for a run that has none.
const v1::Figure* HeadlineOf(const v1::CheckRun& run);
// Why a finished run has none.
std::string ErrorOf(const v1::CheckRun& run);

v1::Benchmark Describe(const v1::CheckRun& run, bool in_full);

absl::Status List(const v1::ListBenchmarksRequest& request, const View& view,
                  v1::ListBenchmarksResponse& response);

// Goes by its test, options, error, nodes, gpus, label, job and figures. Gives what is kept.
absl::StatusOr<v1::Benchmark> KeepRecipe(const v1::Benchmark& recipe, const std::string& actor,
                                         Context& context);

}  // namespace mgmt::benchmark
