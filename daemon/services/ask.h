// Effects that a caller waits for, and that need no commit before them.
#pragma once

#include "absl/status/statusor.h"
#include "providers/provider.h"

namespace mgmt {

// INVALID_ARGUMENT for what can never work, and otherwise ABORTED. Throttling is waited out.
absl::StatusOr<Outcome> AwaitOutcome(Provider& provider, const Effect& effect);

template <typename E>
absl::StatusOr<typename E::Result> Ask(Provider& provider, const E& effect) {
  absl::StatusOr<Outcome> outcome = AwaitOutcome(provider, effect);
  if (!outcome.ok()) return outcome.status();
  return std::get<typename E::Result>(*std::move(outcome));
}

}  // namespace mgmt
