// What stands between a declaration and what Slurm has. No I/O.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "providers/slurm/accounting/declaration.h"
#include "providers/slurm/accounting/live.h"
#include "reconcilers/effects.h"

namespace mgmt::slurm::accounting {

// The entries to make and the declared properties to change, with parents before their children.
// A reservation's step may have start_time, end_time and duration, as scontrol reads them in UTC.
std::vector<Step> StepsFor(const Declaration& declared, const Entries& live, absl::Time now);

// Whether a declared reservation has had its time, or was ended early as its flags allow.
bool IsOver(const Schedule& schedule, bool exists, absl::Time now);

// Whether the step brings forward the end of a reservation that has begun. Slurm ends its jobs
// then.
bool CutsShort(const Step& step, const Entries& live, absl::Time now);

struct Removal {
  Id id;
  // The properties to reset. Without any, the entry goes.
  Values resets;
  AccountingSynced::Change change;
};

struct Removals {
  std::vector<Removal> possible;
  // Why each other one that was asked for is left out.
  std::vector<std::string> notes;
};

// What the declaration asks to remove, as far as it is `allowed`. Whatever stays keeps what it
// needs: a user their account, an account its parent and its QOS.
Removals RemovalsFor(const Declaration& declared, const Live& live, const Uses& uses,
                     absl::Time now, const std::function<bool(const Removal&)>& allowed);

}  // namespace mgmt::slurm::accounting
