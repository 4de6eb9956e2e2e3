// Parts of a cluster file, as a file spells them.
#pragma once

#include "client/output.h"

namespace mgmt::client {

// Only the fields that are set, at every depth, in the order of their numbers.
Json KeysOf(const google::protobuf::Message& message);

}  // namespace mgmt::client
