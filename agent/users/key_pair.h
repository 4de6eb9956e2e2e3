// SSH keys for a new home.
#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace mgmt::agent::users {

// The contents of id_ed25519 and id_ed25519.pub.
struct KeyPair {
  std::string private_file;
  std::string public_file;
};

absl::StatusOr<KeyPair> MakeKeyPair(const std::string& comment);

}  // namespace mgmt::agent::users
