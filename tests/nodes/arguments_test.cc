#include "client/arguments.h"

#include <iostream>
#include <sstream>

#include "client/output.h"
#include "client/shared_options.h"
#include "tests/support/testing.h"

namespace mgmt::client {
namespace {

struct Sample {
  v1::NodeSelector selector;
  Caution caution;
  std::optional<int> count;
  Words names;
  bool dns = true;
  Words command;

  std::string Parse(const Words& words) {
    const Options own = {{.names = "--count", .target = &count, .most = 9, .aliases = "--size"},
                         {.names = "--host-names", .target = &names},
                         {.names = "--dns,!--no-dns", .target = &dns},
                         {.names = "command", .target = &command}};
    const Options options =
        JoinOptions({SelectorOptions(&selector), CautionOptions(&caution), own});
    return std::string(ParseArguments(options, words).message());
  }
};

TEST_CASE("Options fill their targets, under any of their spellings") {
  Sample sample;
  CHECK(sample
            .Parse({"--nodes=a[1-2]", "--size", "0", "--host_names", "a,b", "--host-names=c",
                    "--no_dns", "--drain", "-y"})
            .empty());
  CHECK(sample.selector.nodes() == "a[1-2]");
  CHECK(sample.count == 0);
  CHECK(sample.names == Words{"a", "b", "c"});
  CHECK(!sample.dns);
  CHECK(sample.caution.if_busy() == v1::DRAIN);
  CHECK(sample.caution.yes);
}

TEST_CASE("Positional words stay as they were typed") {
  Sample sample;
  CHECK(sample.Parse({"[ -f a,b ]", "--nodes", "a", "--", "--force", "", "--", "x_y"}).empty());
  CHECK(sample.command == Words{"[ -f a,b ]", "--force", "", "--", "x_y"});
  CHECK(sample.caution.if_busy() == v1::REFUSE);
}

TEST_CASE("Bad arguments are refused with the cause") {
  const std::pair<Words, std::string> cases[] = {
      {{}, "--nodes or --fields is required"},
      {{"--nodes", "a", "--fields", "b=c"}, "--nodes and --fields do not go together"},
      {{"--nodes", "a", "--force", "--drain"}, "--drain and --force do not go together"},
      {{"--nodes", "a", "--nodes", "b"}, "--nodes: may be given only once"},
      {{"--nodes=", "--dry-run"}, "--nodes: names no node"},
      {{"--nodes", "a", "--dry"}, "there is no option --dry"},
      {{"--nodes", "a", "--froce"}, "Did you mean --force?"},
      {{"--nodes", "a", "--count", "10"}, "--count: expected a number from 0 to 9"},
      {{"--nodes", "a", "--count", "1x"}, "expected a number"},
      {{"--nodes"}, "--nodes"},
  };
  for (const auto& [words, cause] : cases) CHECK_CONTAINS(Sample().Parse(words), cause);
}

TEST_CASE("YAML quotes the text that would be read as something else") {
  std::ostringstream text;
  std::streambuf* const real = std::cout.rdbuf(text.rdbuf());
  PrintYaml(Json::parse(R"({"a": [{"b": "No", "c": ["12", 12, "x: y", "Uocm:AD-1"]}, []],
                            "d": {"e": null}})"));
  std::cout.rdbuf(real);
  CHECK(text.str() ==
        "a:\n  - b: \"No\"\n    c:\n      - \"12\"\n      - 12\n      - \"x: y\"\n"
        "      - Uocm:AD-1\n  - []\nd:\n  e: null\n");
}

TEST_CASE("A duration has at most two units") {
  CHECK(DurationText(absl::Seconds(-1)) == "0s");
  CHECK(DurationText(absl::Seconds(200)) == "3m20s");
  CHECK(DurationText(absl::Seconds(3601)) == "1h");
  CHECK(DurationText(absl::Hours(52.5)) == "2d4h");
}

}  // namespace
}  // namespace mgmt::client
