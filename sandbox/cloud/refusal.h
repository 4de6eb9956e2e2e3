// OCI's errors, carried in absl::Status.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace mgmt::emulator {

absl::Status Refusal(int http_status, absl::string_view code, absl::string_view message);

// A status that is no refusal reads as 500 InternalServerError.
int HttpStatusOf(const absl::Status& refusal);
std::string CodeOf(const absl::Status& refusal);

// The code that OCI most often sends with an HTTP status.
std::string UsualCode(int http_status);

template <typename... Parts>
absl::Status InvalidParameter(const Parts&... parts) {
  return Refusal(400, "InvalidParameter", absl::StrCat(parts...));
}

absl::Status MissingParameter(absl::string_view name);
absl::Status NotAuthorizedOrNotFound();
// For an OCID in a request's body.
absl::Status RelatedNotFound(absl::string_view field, absl::string_view id);
absl::Status IncorrectState(absl::string_view id, absl::string_view state);
absl::Status OutOfCapacity();
// For what OCI accepts and the emulator does not model, so that it is never silently ignored.
absl::Status NotEmulated(absl::string_view what);

}  // namespace mgmt::emulator
