// The steps that `apply` and the edits of configurations share.
#pragma once

#include <functional>
#include <string>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "client/command.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt::client {

// Shapes are looked up in the cloud, and slurmctld may have to restart.
inline absl::Duration ApplyTimeout(bool dry_run) { return absl::Minutes(dry_run ? 3 : 15); }

// Fills in a request's file_name and content. "-" is standard input.
absl::Status ReadClusterText(const std::string& file, std::string& name, std::string& content);

// Shows the preview, asks `question` unless that is empty or `yes` is set, and calls `apply`. Then
// it prints whatever came out otherwise. JSON is left to the caller.
absl::StatusOr<v1::ApplyResponse> ApplyPreviewed(
    const Invocation& invocation, const v1::ApplyResponse& preview, const std::string& question,
    bool yes, const std::function<absl::StatusOr<v1::ApplyResponse>()>& apply);

}  // namespace mgmt::client
