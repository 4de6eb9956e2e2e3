// Running one step, and recording how it went.
#pragma once

#include <string>
#include <vector>

#include "agent/steps/attempt.h"
#include "agent/steps/journal.h"
#include "agent/steps/ledger.h"
#include "agent/steps/plan.h"

namespace mgmt::agent::steps {

struct Job {
  const Step& step;
  Origin origin;
  // What is known of it so far.
  Record record;
  // Files that it no longer has, to be taken back first.
  std::vector<FileKey> unwanted;
  Surroundings surroundings;
};

// The step's new record, which is also stored. While it runs the journal says that it has failed,
// which is true if the agent ends meanwhile.
Record RunJob(const Job& job, const Journal& journal, Ledger& ledger);

}  // namespace mgmt::agent::steps
