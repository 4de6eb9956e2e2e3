// Options that several commands have. Their targets must live as long as the command's `run`.
#pragma once

#include <initializer_list>

#include "client/command.h"
#include "mgmt/v1/api.pb.h"

namespace mgmt::client {

// --nodes and --fields, of which exactly one must be given.
Options SelectorOptions(v1::NodeSelector* selector);

// What a command that destroys has been told.
struct Caution {
  bool dry_run = false;
  bool force = false;
  bool drain = false;
  // For Confirm.
  bool yes = false;

  v1::IfBusy if_busy() const { return force ? v1::FORCE : drain ? v1::DRAIN : v1::REFUSE; }
};

// --dry-run, --yes, and at most one of --force and --drain.
Options CautionOptions(Caution* caution);
Option DryRunOption(bool* dry_run);
Option YesOption(bool* yes);

// A check for an option whose value is a hostlist that names at least one node.
absl::Status CheckHostlist(const std::string& hostlist);

Options JoinOptions(std::initializer_list<Options> lists);

}  // namespace mgmt::client
