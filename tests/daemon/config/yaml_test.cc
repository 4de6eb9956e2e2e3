#include "daemon/config/yaml.h"

#include <random>

#include "tests/daemon/config/fixture.h"

namespace mgmt::config {
namespace {

std::string ResultOf(const std::string& content) {
  const Declared declared = Accepted(content);
  std::string text;
  for (const v1::Queue& queue : declared.queues) text += queue.DebugString();
  for (const v1::InstanceType& type : declared.types) text += type.DebugString();
  return text;
}

TEST_CASE("Other ways to save or spell a file give the clean file's result") {
  std::string utf16 = "\xff\xfe";
  for (const char letter : std::string(kSmallFile)) utf16 += {letter, '\0'};
  const std::string variants[] = {
      Replaced(kSmallFile, "\n", "\r\n"),
      Replaced(kSmallFile, "\n", "\r"),
      Replaced(kSmallFile, "\n", "  # note\n\n"),
      absl::StrCat("\xef\xbb\xbf", kSmallFile),
      utf16,
      absl::StrCat("---\n", kSmallFile, "...\n"),
      absl::StrCat(kSmallFile, "---\n"),
      Replaced(kSmallFile, "false", "\"false\""),
      Replaced(kSmallFile, "false", "No"),
      Replaced(kSmallFile, "true", "ON"),
      Replaced(kSmallFile, ": 8", ": '8'"),
      Replaced(kSmallFile, ": 8", ": 8.0"),
      WithKeys("region:\nhyperthreading: ~\nboot_volume_size: \"\"\nfallback:"),
      "x-size: &size 8\n" + Replaced(kSmallFile, ": 8", ": *size"),
      "x-a: &a {permanent: false, name: loses}\nx-b: &b {permanent: true, region: x}\n" +
          Replaced(kSmallFile, "permanent: false", "<<: [*a, *b]\n        region:"),
      R"({"queues":[{"name":"cpu","default":null,"instance_types":[{"name":"flex",
	"shape":"VM.Standard.E5.Flex","permanent":false,"stand_alone":true,"rdma_enabled":false,
	"hostname_convention":"Cpu","availability_domain":"Uocm:PHX-AD-1","instance_pool_ocpus":8,
	"private_subnet_id":"ocid1.subnet.oc1.phx.a","image_id":"ocid1.image.oc1.phx.a",
	"target_compartment_id":"ocid1.compartment.oc1..a"}]}]})",
  };
  for (const std::string& variant : variants) {
    CAPTURE(variant);
    CHECK(ResultOf(variant) == ResultOf(kSmallFile));
  }
}

TEST_CASE("A number that could be misread is refused") {
  const std::string number = GENERATE(as<std::string>(), "010", "1,000", "1.000", "1_000", "1 000",
                                      "0x10", "1e3", "1:30", "8.5", "10k", "4294967297", "true");
  CHECK_CONTAINS(Refusal(WithKeys("max_number_nodes: " + number)), "c.yaml:15: max_number_nodes: ");
}

TEST_CASE("A file that is not one YAML map is refused with the cause") {
  const std::pair<std::string, std::string> cases[] = {
      {"", "c.yaml:1: the file is empty"},
      {"# nothing\n---\n", "the file is empty"},
      {"- a\n", "c.yaml:1: expected keys and values, not a list"},
      {"queues: []\n---\nlogin: []\n", "c.yaml:2: a second document"},
      {"queues: [\n", "not valid YAML"},
      {"queues:\n\t- name: a\n", R"(c.yaml:2: not valid YAML at "\t- name: a")"},
      {"login: []\nx-a: \"open\nqueues: []\n", "not valid YAML"},
      {"queues: *nowhere\n", "anchor is not defined"},
      {",", "unexpected character"},
      {"queues: &a [*a]\n", "inside its own anchor"},
      {"queues: !include other.yaml\n", "the tag !include is not supported"},
      {"<<: 3\n", "<<: takes a map"},
      {"[a]: b\n", "a key must be a word"},
  };
  for (const auto& [content, cause] : cases) CHECK_CONTAINS(Refusal(content), cause);
}

TEST_CASE("Size, depth and the expansion of aliases are limited") {
  CHECK_CONTAINS(Refusal(std::string(kMaxFileBytes + 1, '#')), "larger than 1 MiB");
  CHECK_CONTAINS(Refusal("queues: " + std::string(5000, '[') + std::string(5000, ']')), "nested");
  std::string doubling = "x-0: &a0 [x]\n";
  for (int i = 1; i < 60; ++i) {
    absl::StrAppend(&doubling, "x-", i, ": &a", i, " [*a", i - 1, ", *a", i - 1, "]\n");
  }
  CHECK_CONTAINS(Refusal(doubling), "with aliases expanded");
}

TEST_CASE("A damaged file is either read or refused at a line, in printable words") {
  const std::string letters("\n\t :-,[]{}&*!|>'\"#%?0a\x1b\xff\0", 25);
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 1000; ++round) {
    std::string content = kSmallFile;
    for (int edit = 0; edit < 2; ++edit) {
      const size_t at = random() % content.size();
      const size_t dropped = random() % 3;
      content.replace(at, dropped, 1, letters[random() % letters.size()]);
    }
    const absl::Status status = ReadClusterFile("c.yaml", content, {DescribeKnownShape}).status();
    if (status.ok()) continue;
    ++refused;
    const std::string message(status.message());
    CAPTURE(content, message);
    REQUIRE(message.starts_with("c.yaml:"));
    REQUIRE(
        std::ranges::all_of(message, [](char c) { return c == '\n' || (c >= ' ' && c <= '~'); }));
  }
  CHECK(refused > 500);
}

}  // namespace
}  // namespace mgmt::config
