#include "client/users/editing.h"

#include "absl/strings/ascii.h"
#include "client/connection.h"
#include "client/declared/applying.h"
#include "client/declared/changes.h"
#include "client/output.h"
#include "google/protobuf/stubs/common.h"
#include "mgmt/v1/people.grpc.pb.h"

namespace mgmt::client {

absl::StatusOr<v1::ListPeopleResponse> FetchPeople(const Invocation& invocation) {
  ASSIGN_OR_RETURN(v1::ListPeopleResponse people,
                   Call(invocation.socket, &v1::People::Stub::ListPeople, v1::ListPeopleRequest()));
  for (const std::string& problem : people.problems()) PrintError("Note: " + problem);
  return people;
}

absl::Status SendPeopleEdit(const Invocation& invocation, v1::EditPeopleRequest request,
                            const PeopleCaution& caution, const std::string& question) {
  const auto send = [&](bool dry_run) {
    request.set_dry_run(dry_run);
    return Call(invocation.socket, &v1::People::Stub::EditPeople, request, ApplyTimeout(dry_run));
  };
  if (caution.dry_run || question.empty() || !WillAsk(caution.yes)) {
    ASSIGN_OR_RETURN(const v1::ApplyResponse response, send(caution.dry_run));
    PrintChanges(response, /*applied=*/!caution.dry_run, invocation.json);
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::ApplyResponse preview, send(true));
  ASSIGN_OR_RETURN(const v1::ApplyResponse response,
                   ApplyPreviewed(invocation, preview, preview.changes().empty() ? "" : question,
                                  caution.yes, [&] { return send(false); }));
  if (invocation.json) PrintJson(ChangesJson(response, /*applied=*/true));
  return absl::OkStatus();
}

absl::Status CheckPeopleText(const std::string& text) {
  if (google::protobuf::internal::IsStructurallyValidUTF8(text)) return absl::OkStatus();
  return absl::InvalidArgumentError("is not UTF-8");
}

Option PeopleNameOption(const char* name, const char* help, std::string* target) {
  return {.names = name,
          .help = help,
          .target = target,
          .value_name = absl::AsciiStrToUpper(name),
          .required = true,
          .check = CheckPeopleText};
}

}  // namespace mgmt::client
