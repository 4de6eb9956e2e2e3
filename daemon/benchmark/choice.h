// Which nodes a measurement runs on.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/benchmark/places.h"
#include "mgmt/v1/benchmarks.pb.h"
#include "reconcilers/view.h"

namespace mgmt::benchmark {

// In the order of their places, which is that of their ranks.
struct Choice {
  std::vector<std::string> machines;
  std::vector<Place> places;
  v1::MeasureResponse::Plan plan;
};

// They are of one cluster and type. Only with `count` or `only_free` does it matter what they do.
absl::StatusOr<Choice> Choose(const v1::MeasureRequest& request, const View& view,
                              const std::string& tenancy);

// Such as "gpu-[1-2] (busy); gpu-7 (drained)". Empty if a job of ours could start on all of them.
// For a request that waits, jobs are no obstacle: Slurm queues ours behind them.
std::string Obstacles(const std::vector<std::string>& machines, const v1::MeasureRequest& request,
                      const View& view);

}  // namespace mgmt::benchmark
