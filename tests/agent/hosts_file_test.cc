#include "agent/hosts_file.h"

#include "base/files.h"
#include "tests/support/testing.h"

namespace mgmt::agent {
namespace {

using testing::Must;
using testing::TempDir;

v1::HostTable TableOf(const std::vector<std::pair<std::string, std::string>>& hosts) {
  v1::HostTable table;
  for (const auto& [name, address] : hosts) {
    v1::HostTable::Host& host = *table.add_hosts();
    host.set_name(name);
    host.set_address(address);
  }
  return table;
}

constexpr char kBeginMark[] = "# BEGIN mgmt-agent: this block is overwritten\n";

std::string Marked(const std::string& lines) { return kBeginMark + lines + "# END mgmt-agent\n"; }

TEST_CASE("The hosts block grows and shrinks in the same file, between lines that stay") {
  const TempDir dir;
  Must(WriteFile(dir / "hosts", "127.0.0.1\tlocalhost"));
  std::filesystem::create_hard_link(dir / "hosts", dir / "same");
  Must(UpdateHostsFile(dir / "hosts", TableOf({{"n-1", "10.0.0.1"}, {"n-2", "fd00::2"}})));
  const std::string grown = "127.0.0.1\tlocalhost\n" + Marked("10.0.0.1 n-1\nfd00::2 n-2\n");
  CHECK(Must(ReadFile(dir / "same")) == grown);

  Must(WriteFile(dir / "hosts", grown + "10.9.9.9 nfs # the site's\n"));
  Must(UpdateHostsFile(dir / "hosts", {}));
  CHECK(Must(ReadFile(dir / "hosts")) ==
        "127.0.0.1\tlocalhost\n" + Marked("") + "10.9.9.9 nfs # the site's\n");
}

TEST_CASE("A host's alternate name follows its name") {
  const TempDir dir;
  v1::HostTable table = TableOf({{"gb-rack-3", "10.0.0.1"}});
  table.mutable_hosts(0)->set_alternate_name("gb-2");
  Must(UpdateHostsFile(dir / "hosts", table));
  CHECK(Must(ReadFile(dir / "hosts")) == Marked("10.0.0.1 gb-rack-3 gb-2\n"));
  table.mutable_hosts(0)->set_alternate_name("two\nlines");
  CHECK(!UpdateHostsFile(dir / "hosts", table).ok());
  CHECK(Must(ReadFile(dir / "hosts")) == Marked(""));
}

TEST_CASE("A hosts block without its end mark swallows no lines") {
  const TempDir dir;
  Must(WriteFile(dir / "hosts", std::string(kBeginMark) + "10.9.9.9 nfs\n"));
  Must(UpdateHostsFile(dir / "hosts", TableOf({{"n-1", "10.0.0.1"}})));
  CHECK(Must(ReadFile(dir / "hosts")) == Marked("10.0.0.1 n-1\n") + "10.9.9.9 nfs\n");
}

TEST_CASE("A bad host is named and left out, and the others are written") {
  const TempDir dir;
  const absl::Status status = UpdateHostsFile(dir / "hosts", TableOf({{"a\n10.0.0.9 b", "10.0.0.2"},
                                                                      {"c", "10.0.0.3 d"},
                                                                      {"", "10.0.0.4"},
                                                                      {"n-1", "10.0.0.1"}}));
  CHECK_CONTAINS(status.message(), "10.0.0.2");
  CHECK(Must(ReadFile(dir / "hosts")) == Marked("10.0.0.1 n-1\n"));
}

}  // namespace
}  // namespace mgmt::agent
