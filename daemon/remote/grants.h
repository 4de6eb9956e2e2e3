// Who may call from other hosts.
#pragma once

#include "daemon/services/parts.h"
#include "mgmt/v1/remote.pb.h"

namespace mgmt {

absl::Status IssueGrant(const Parts& parts, const v1::GrantAccessRequest& request,
                        const std::string& actor, v1::GrantAccessResponse& response);

// NOT_FOUND names the nearest spelling.
absl::Status RevokeGrant(const v1::RevokeAccessRequest& request, Context& context);

// By name.
std::vector<const v1::Grant*> GrantsIn(const View& view);

}  // namespace mgmt
