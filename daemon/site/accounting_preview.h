#pragma once

#include <optional>
#include <string>
#include <utility>

#include "daemon/loop/running_loop.h"
#include "daemon/services/ask.h"

namespace mgmt {

// `mgmt apply` makes a dry run and then the real one. Reading slurmdbd is most of the time of
// either, so the real one takes over the answer that its dry run has just got. Not thread-safe.
class AccountingPreview {
 public:
  absl::StatusOr<AccountingSynced> Look(Provider& slurm, SyncAccounting look, bool dry_run) {
    const std::optional<Answer> last = std::exchange(last_, std::nullopt);
    if (!dry_run && last && last->site == look.site && SteadyNow() - last->at < absl::Seconds(1)) {
      return last->planned;
    }
    look.read_only = true;
    absl::StatusOr<AccountingSynced> planned = Ask(slurm, look);
    if (dry_run && planned.ok()) last_ = Answer{look.site, SteadyNow(), *planned};
    return planned;
  }

 private:
  struct Answer {
    std::string site;
    absl::Time at;
    AccountingSynced planned;
  };
  std::optional<Answer> last_;
};

}  // namespace mgmt
