#pragma once

#include "base/digest.h"
#include "daemon/loop/running_loop.h"

namespace mgmt {

// For a dry run: a context whose decision nobody commits.
inline Context TrialOn(const View& view) {
  static const Context::NewIdFunction new_id = [] { return RandomHex(16); };
  return {view, SteadyNow(), new_id};
}

}  // namespace mgmt
