// The node's munged.
#pragma once

#include <string>

#include "absl/status/status.h"
#include "agent/background.h"

namespace mgmt::agent {

class Munge {
 public:
  // With `systemd`, the image's munge.service is used if it is set up for the wanted socket.
  Munge(const std::string& dir, const std::string& owner, bool systemd)
      : dir_(dir), systemd_(systemd), own_(dir, "munged", owner) {}

  // Returns once a munged with this key serves the socket. One that already does is left alone.
  absl::Status Ensure(const std::string& key, const std::string& socket,
                      const std::string& program);

  // Whether a munged of the agent's own has ended since Ensure. systemd watches the other kind.
  bool Died() const { return uses_own_ && !own_.Running(); }

 private:
  absl::Status EnsureOwn(const std::string& key, const std::string& socket,
                         const std::string& program);

  const std::string dir_;
  const bool systemd_;
  Background own_;
  bool uses_own_ = false;
};

}  // namespace mgmt::agent
