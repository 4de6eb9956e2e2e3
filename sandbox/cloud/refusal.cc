#include "sandbox/cloud/refusal.h"

#include <map>

#include "absl/strings/cord.h"

namespace mgmt::emulator {
namespace {

constexpr char kStatusPayload[] = "oci/status";
constexpr char kCodePayload[] = "oci/code";

}  // namespace

absl::Status Refusal(int http_status, absl::string_view code, absl::string_view message) {
  absl::Status status = absl::FailedPreconditionError(message);
  status.SetPayload(kStatusPayload, absl::Cord(absl::StrCat(http_status)));
  status.SetPayload(kCodePayload, absl::Cord(code));
  return status;
}

int HttpStatusOf(const absl::Status& refusal) {
  return std::stoi(std::string(refusal.GetPayload(kStatusPayload).value_or(absl::Cord("500"))));
}

std::string CodeOf(const absl::Status& refusal) {
  return std::string(refusal.GetPayload(kCodePayload).value_or(absl::Cord(UsualCode(500))));
}

std::string UsualCode(int http_status) {
  static const std::map<int, std::string> kCodes = {
      {400, "InvalidParameter"},     {401, "NotAuthenticated"},
      {403, "NotAuthorized"},        {404, "NotAuthorizedOrNotFound"},
      {405, "MethodNotAllowed"},     {409, "IncorrectState"},
      {412, "NoEtagMatch"},          {429, "TooManyRequests"},
      {501, "MethodNotImplemented"}, {503, "ServiceUnavailable"}};
  const auto found = kCodes.find(http_status);
  return found == kCodes.end() ? "InternalServerError" : found->second;
}

absl::Status MissingParameter(absl::string_view name) {
  return Refusal(400, "MissingParameter", absl::StrCat("Missing ", name));
}

absl::Status NotAuthorizedOrNotFound() {
  return Refusal(404, UsualCode(404), "Authorization failed or requested resource not found.");
}

absl::Status RelatedNotFound(absl::string_view field, absl::string_view id) {
  return Refusal(400, "RelatedResourceNotAuthorizedOrNotFound",
                 absl::StrCat(field, " ", id, " does not exist, or you may not use it"));
}

absl::Status IncorrectState(absl::string_view id, absl::string_view state) {
  return Refusal(409, UsualCode(409), absl::StrCat(id, " is ", state));
}

absl::Status OutOfCapacity() { return Refusal(500, "InternalError", "Out of host capacity."); }

absl::Status NotEmulated(absl::string_view what) {
  return Refusal(501, UsualCode(501), absl::StrCat("The emulator does not support ", what));
}

}  // namespace mgmt::emulator
