// `mgmt` against a daemon whose cloud does not answer.
#pragma once

#include "tests/daemon/lone_daemon.h"

namespace mgmt {

class Desk {
 public:
  using Words = std::vector<std::string>;

  Desk() { daemon.Start(); }

  // The standard output of a command that must succeed.
  std::string Out(const Words& words) const {
    const Output output = daemon.Client(words);
    CAPTURE(words, output.err);
    REQUIRE(output.exit_code == 0);
    return output.out;
  }

  // The message of a command that must fail, and change nothing.
  std::string Err(const Words& words) const {
    const std::string before = Out({"export"});
    const Output output = daemon.Client(words);
    CAPTURE(words, output.out, output.err);
    CHECK(output.exit_code == 1);
    CHECK(Out({"export"}) == before);
    return output.err;
  }

  nlohmann::ordered_json Data(Words words) const {
    words.insert(words.end(), {"--format", "json"});
    return nlohmann::ordered_json::parse(Out(words));
  }

  // Returns its path.
  std::string File(const std::string& text) const {
    Must(WriteFile(daemon.dir / "file.yaml", text));
    return daemon.dir / "file.yaml";
  }

  std::string Apply(const std::string& text) const {
    return Out({"apply", "--prune", "--no-wait", "-f", File(text)});
  }

  LoneDaemon daemon;
};

}  // namespace mgmt
