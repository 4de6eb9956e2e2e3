#include "daemon/config/site.h"

#include <sys/stat.h>

#include <filesystem>

#include "base/files.h"
#include "proto/sources.h"
#include "tests/daemon/config/fixture.h"

namespace mgmt::config {
namespace {

using testing::Must;

std::vector<std::string> ValuesOfOverride(const std::string& yaml) {
  const Declared file =
      Accepted("slurm:\n  slurm_conf_override:\n    SchedulerParameters: " + yaml);
  const auto& values = file.site.slurm().slurm_conf_override(0).value();
  return {values.begin(), values.end()};
}

std::string FileStep(const std::string& key, const std::string& path) {
  return absl::StrCat("setup:\n  - name: motd\n    file: {path: /etc/motd, ", key, ": ", path,
                      "}\n");
}

TEST_CASE("A setting takes a text, a list or a map") {
  const std::vector<std::string> two = {"bf_window=60", "bf_interval=5"};
  CHECK(ValuesOfOverride("bf_continue") == std::vector<std::string>{"bf_continue"});
  CHECK(ValuesOfOverride("[bf_window=60, bf_interval=5]") == two);
  CHECK(ValuesOfOverride("{bf_window: 60, bf_interval: 5}") == two);
}

TEST_CASE("A keyed list refuses a list, a repeated name and a key named key") {
  const std::string head = "slurm:\n  nodes:\n";
  CHECK_CONTAINS(Refusal(head + "    - a\n"), "c.yaml:2: nodes: expected names, each with a colon");
  CHECK_CONTAINS(Refusal(head + "    a:\n    a:\n"), "c.yaml:4: a: repeats the key of line 3");
  CHECK_CONTAINS(Refusal(head + "    a: {key: b}\n"), "c.yaml:3: key: unknown key");
}

TEST_CASE("A source is read when its section is given, and kept when it is not") {
  const testing::TempDir dir;
  const std::string path = dir / "motd";
  Must(WriteFile(path, "first"));
  const Stored stored{.site = Accepted(FileStep("source", path)).site};
  Must(WriteFile(path, "second"));
  const auto content_after = [&](const std::string& file) {
    const Declared read = Must(ReadClusterFile("c.yaml", file, {DescribeKnownShape}, stored));
    return SourceOf(read.site, "setup", path);
  };
  CHECK(content_after(kSmallFile) == "first");
  CHECK(content_after(FileStep("source", path)) == "second");
}

TEST_CASE("A source must be a readable, regular file of at most 1 MiB") {
  const testing::TempDir dir;
  Must(WriteFile(dir / "large", std::string((1 << 20) + 1, 'x')));
  REQUIRE(mkfifo((dir / "pipe").c_str(), 0600) == 0);
  CHECK_CONTAINS(Refusal(FileStep("source", "motd")), "c.yaml:3: source: ");
  CHECK_CONTAINS(Refusal(FileStep("source", dir / "missing")), "No such file");
  CHECK_CONTAINS(Refusal(FileStep("source", dir / "pipe")), "is not a regular file");
  CHECK_CONTAINS(Refusal(FileStep("source", dir / "large")), "large");
}

TEST_CASE("A secret is not stored, and a new one changes its section") {
  const testing::TempDir dir;
  const std::string path = dir / "token";
  Must(WriteFile(path, "hunter2"));
  const auto stored = [&] {
    return ContentsOf(Accepted(FileStep("secret_file", path)).site)["setup"];
  };
  const std::string first = stored();
  CHECK_FALSE(absl::StrContains(first, "hunter2"));
  CHECK(stored() == first);
  std::filesystem::last_write_time(
      path, std::filesystem::last_write_time(path) + std::chrono::seconds(1));
  CHECK(stored() != first);
}

}  // namespace
}  // namespace mgmt::config
