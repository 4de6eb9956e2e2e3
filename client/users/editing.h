// What `mgmt users` and `mgmt groups` share.
#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "client/command.h"
#include "mgmt/v1/people.pb.h"

namespace mgmt::client {

struct PeopleCaution {
  bool dry_run = false;
  bool yes = false;
};

// The hosts' problems go to standard error.
absl::StatusOr<v1::ListPeopleResponse> FetchPeople(const Invocation& invocation);

// Prints what changes. `question`, if there is one, is asked on a terminal first.
absl::Status SendPeopleEdit(const Invocation& invocation, v1::EditPeopleRequest request,
                            const PeopleCaution& caution, const std::string& question = "");

// For text that is sent, which must be UTF-8.
absl::Status CheckPeopleText(const std::string& text);

Option PeopleNameOption(const char* name, const char* help, std::string* target);

}  // namespace mgmt::client
