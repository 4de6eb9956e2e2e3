#include <fcntl.h>
#include <google/protobuf/text_format.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "tests/client/fake_daemon.h"

namespace mgmt::client {
namespace {

using nlohmann::json;
using testing::Must;
using Words = std::vector<std::string>;

template <typename Message>
Message Parsed(const std::string& text) {
  Message message;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

class Session {
 public:
  explicit Session(Script script = {}) : daemon_(dir_ / "sock", std::move(script)) {}

  Output Mgmt(Words words, const std::string& input = "") {
    words.insert(words.begin(), kProgram);
    return Must(Run({.argv = words, .env = {{"MGMT_SOCKET", dir_ / "sock"}}, .input = input}));
  }

  // The standard output of a command that must succeed in silence.
  std::string Out(const Words& words, const std::string& input = "") {
    const Output output = Mgmt(words, input);
    CAPTURE(output.err);
    CHECK(output.err.empty());
    CHECK(output.exit_code == 0);
    return output.out;
  }

  // Applies with --prune, on a terminal where `typed` waits to be read.
  Output PruneOnTerminal(const std::string& typed, const std::string& option = "") {
    const Fd terminal(posix_openpt(O_RDWR | O_NOCTTY));
    REQUIRE(unlockpt(terminal.get()) == 0);
    Must(WriteAll(terminal.get(), typed));
    Must(WriteFile(dir_ / "file", "q"));
    return Must(Run({.argv = {"sh", "-c", R"("$0" apply -f "$1" --prune $2 <"$3")", kProgram,
                              dir_ / "file", option, ptsname(terminal.get())},
                     .env = {{"MGMT_SOCKET", dir_ / "sock"}}}));
  }

  Calls Received() { return daemon_.Received(); }
  bool Applied() { return !absl::StrContains(Received().back(), "dry_run"); }

 private:
  testing::TempDir dir_;
  FakeDaemon daemon_;
};

Script Changing(const std::string& action, bool needs_prune) {
  return {.apply = Parsed<v1::ApplyResponse>("changes {action: '" + action +
                                             "' kind: 'queue' name: 'gpu' keys: ['a', 'b']} "
                                             "slurm_action: 'restart' notes: 'mind'"),
          .apply_needs_prune = needs_prune};
}

TEST_CASE("apply shows the changes and the restart, and then applies") {
  Session session(Changing("update", false));
  CHECK(session.Out({"apply", "-f", "-"}, "q") ==
        "update queue gpu: a, b\nNote: mind\n"
        "slurmctld will be restarted. Running and pending jobs are kept.\nApplied.\n");
  CHECK(session.Received() == Calls{R"(Apply file_name: "<stdin>" content: "q" dry_run: true)",
                                    R"(Apply file_name: "<stdin>" content: "q")"});
  const Output output = session.Mgmt({"apply", "-f", "-", "--format", "json"}, "q");
  CHECK(json::parse(output.out)["applied"] == true);
  CHECK_CONTAINS(output.err, "slurmctld will be restarted");
}

TEST_CASE("plan and --dry-run apply nothing, and plan says when --prune is needed") {
  const bool needs_prune = GENERATE(false, true);
  Session session(Changing("update", needs_prune));
  CHECK(absl::StrContains(session.Out({"plan", "-f", "-"}), "--prune") == needs_prune);
  CHECK(session.Mgmt({"apply", "-f", "-", "--dry-run"}).exit_code == (needs_prune ? 1 : 0));
  for (const std::string& call : session.Received()) CHECK_CONTAINS(call, "dry_run: true");
}

TEST_CASE("apply asks only on a terminal, and only before it removes") {
  Session removing(Changing(GENERATE("remove", "update"), true));
  for (const std::string refusal : {"n\n", "\n"}) {
    const Output output = removing.PruneOnTerminal(refusal);
    CHECK(output.exit_code == 1);
    CHECK_CONTAINS(output.err, "[y/N]");
    CHECK(!removing.Applied());
  }
  removing.PruneOnTerminal("y\n");
  CHECK(removing.Applied());
  CHECK(removing.PruneOnTerminal("n\n", "--yes").exit_code == 0);
  CHECK_CONTAINS(removing.Out({"apply", "-f", "-", "--prune"}), "Applied.");
  CHECK(Session(Changing("update", false)).PruneOnTerminal("n\n").exit_code == 0);
}

TEST_CASE("A file that is refused, missing or too large is not applied") {
  Session session({.status = {grpc::INVALID_ARGUMENT, "f:1: a: bad\nf:2: b: \x1b[2J"}});
  CHECK_CONTAINS(session.Mgmt({"apply", "-f", "/no/such"}).err, "cannot read /no/such");
  CHECK_CONTAINS(session.Mgmt({"apply", "-f", "-"}, std::string(2 << 20, '#')).err, "larger than");
  CHECK(session.Received().empty());
  const Output output = session.Mgmt({"apply", "-f", "-"});
  CHECK(output.exit_code == 1);
  CHECK(output.err == "mgmt: f:1: a: bad\nf:2: b: ?[2J\n");
  CHECK(!session.Applied());
}

TEST_CASE("status shows the parts, the pause and the problems") {
  Session session({.health = Parsed<v1::GetStatusResponse>(
                       "pause: ALL parts {name: 'slurm' message: 'down'} types {name: 'h100'} "
                       "problems: 'a stray' held: 'end gpu-1'")});
  const std::string text = session.Out({"status"});
  for (const char* part : {"PAUSED", "slurm  NOT OK  down", "h100", "a stray", "end gpu-1"}) {
    CHECK_CONTAINS(text, part);
  }
  const json status = json::parse(session.Out({"status", "--format", "json"}));
  CHECK(status["parts"][0].at("ok") == false);
  CHECK(status["pause"] == "ALL");
}

TEST_CASE("events are a JSON array, or one object a line when followed") {
  Session session({.events = Parsed<v1::ListEventsResponse>(
                       "events {id: 5000000000 reason: 'Launched' jobs: [7, 8] actor: 'ann'}")});
  const json events = json::parse(session.Out({"events", "--format", "json"}));
  REQUIRE(events.size() == 1);
  CHECK(events[0]["id"] == 5'000'000'000);
  const std::string lines =
      session.Out({"events", "--follow", "--last", "010", "--node", "n1", "--format", "json"});
  const size_t end = lines.find('\n');
  CHECK(json::parse(lines.substr(0, end)) == events[0]);
  CHECK(json::parse(lines.substr(end)) == events[0]);
  CHECK(session.Received().back() == R"(ListEvents last: 10 node: "n1" follow: true)");
  CHECK_CONTAINS(session.Out({"events"}), "(jobs 7, 8) (by ann)");
}

TEST_CASE("token create prints nothing but the token") {
  Session session({.token = Parsed<v1::CreateTokenResponse>("token: 'mgmt1,a,b,c'")});
  CHECK(session.Out({"token", "create"}) == "mgmt1,a,b,c\n");
}

TEST_CASE("breaker show gives the state and the console") {
  Session session({.breaker = Parsed<v1::Breaker>("probe_at {seconds: 9} console: 'a\\r\\nb'")});
  CHECK_CONTAINS(session.Out({"breaker", "show", "h100"}), "h100  open");
  CHECK_CONTAINS(session.Out({"breaker", "show", "h100"}), "\n  a\n  b\n");
  CHECK(json::parse(session.Out({"breaker", "show", "h100", "--format", "json"}))["open"] == true);
}

TEST_CASE("Commands that change something send what was asked") {
  const std::pair<Words, std::string> cases[] = {
      {{"pause"}, "SetPause pause: ALL"},
      {{"pause", "--terminations"}, "SetPause pause: TERMINATIONS"},
      {{"unpause"}, "SetPause"},
      {{"breaker", "reset", "status"}, R"(ResetBreaker instance_type: "status")"},
      {{"nodes", "protect", "n[1,2]"}, R"(Protect hostlist: "n[1,2]" protect: true)"},
      {{"nodes", "protect", "n", "--for", "1h30m"},
       R"(Protect hostlist: "n" protect: true seconds: 5400)"},
      {{"nodes", "protect", "n", "--for=2d"},
       R"(Protect hostlist: "n" protect: true seconds: 172800)"},
      {{"nodes", "unprotect", "n"}, R"(Protect hostlist: "n")"},
  };
  Session session;
  for (const auto& [words, call] : cases) {
    session.Out(words);
    CHECK(session.Received().back() == call);
  }
}

TEST_CASE("A usage error exits 2 and calls nothing") {
  const std::pair<Words, std::string> cases[] = {
      {{}, "Usage:"},
      {{"nodes"}, "unprotect"},
      {{"staus"}, "Did you mean status?"},
      {{"pause", "--termination"}, "Did you mean --terminations?"},
      {{"pause", "unpause"}, "unpause"},
      {{"apply"}, "--file is required"},
      {{"status", "--format", "xml"}, "--format"},
      {{"events", "--last", "0"}, "from 1 to 10000"},
      {{"nodes", "protect", "n[2-1]"}, "bad hostlist"},
      {{"nodes", "protect", "n", "--for", "2"}, "such as 90m"},
      {{"nodes", "protect", "n", "--for", "0"}, "such as 90m"},
      {{"nodes", "protect", "n", "--for", ""}, "such as 90m"},
  };
  Session session;
  for (const auto& [words, cause] : cases) {
    const Output output = session.Mgmt(words);
    CAPTURE(words);
    CHECK(output.exit_code == 2);
    CHECK(output.out.empty());
    CHECK_CONTAINS(output.err, cause);
  }
  CHECK(session.Out({"--version"}) == "mgmt " MGMT_VERSION "\n");
  CHECK_CONTAINS(session.Out({"nodes", "protect", "--help"}), "--for");
  CHECK(session.Received().empty());
}

TEST_CASE("A daemon that is down or that denies the call is explained") {
  Session session({.status = {grpc::PERMISSION_DENIED, "administrators only"}});
  const Output denied = session.Mgmt({"pause"});
  CHECK(denied.exit_code == 1);
  CHECK_CONTAINS(denied.err, "administrators only\nUse sudo");
  const testing::TempDir empty;
  const Output down = session.Mgmt({"nodes", "list", "--socket", empty / "sock"});
  CHECK(down.exit_code == 1);
  CHECK(down.out.empty());
  CHECK_CONTAINS(down.err, empty / "sock" + ": No such file or directory\nIs mgmtd running?");
}

}  // namespace
}  // namespace mgmt::client
