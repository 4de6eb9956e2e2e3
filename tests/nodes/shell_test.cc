#include "absl/strings/str_split.h"
#include "tests/nodes/site.h"

namespace mgmt::nodes_test {
namespace {

TEST_CASE("Real shells complete commands, options, files and live names") {
  const std::string shell = GENERATE("bash", "zsh");
  CAPTURE(shell);
  Site site;
  site.Add("odd$name");
  const std::pair<std::string, std::string> cases[] = {
      {"nod\tli\t--no-h\t", "nodes list --no-header"},
      {"--format json stat\t", "--format json status"},
      {"nodes list --format cs\t", "nodes list --format csv"},
      {"nodes get GPU-2,lo\t", "nodes get GPU-2,login-1"},
      {"nodes get od\t", "nodes get od"},
      {"nodes list --cluster=tr\t--one-line", "nodes list --cluster=train --one-line"},
      {"nodes list --columns ALL,-hostn\t", "nodes list --columns ALL,-hostname"},
      {"nodes list --fields role=a,sha\tb", "nodes list --fields role=a,shape=b"},
      {"health out\t--nodes cp\t", "health outliers --nodes cpu-1"},
      {"nodes healthc\t--type mu\t", "nodes healthchecks --type multi-node"},
      {"breaker show h\t", "breaker show h100"},
      {"images add-shape --image oc\t", "images add-shape --image ocid1.image.a"},
      {"database export --filename sock\t", "database export --filename socket"},
  };
  std::string typed = shell == "zsh" ? "bindkey -e; autoload compinit; compinit -u -D\n" : "";
  typed += "source <(mgmt completion " + shell + ")\n";
  std::string expected;
  for (const auto& [keys, line] : cases) {
    // Ctrl-A goes to the start of the line.
    typed += "mgmt " + keys + "\001echo >>lines \n";
    expected += "mgmt " + line + "\n";
  }
  const std::string program = shell == "zsh" ? "zsh -f -i" : "bash --norc -i";
  site.Shell("script -qec '" + program + "' /dev/null", typed + "exit\n");
  CHECK(site.Shell("cat lines").out == expected);
}

TEST_CASE("Completion asks the daemon that the line names, and does without one") {
  const Site site;
  CHECK(site.Shell("MGMT_SOCKET=none mgmt complete-line 'mgmt --socket socket nodes get c'").out ==
        "words\ncpu-1\n");
  const Output away = site.Shell("MGMT_SOCKET=none mgmt complete-line 'mgmt nodes get c'");
  CHECK(away.out == "words\n");
  CHECK(away.err.empty());
}

TEST_CASE("Each command has a man page that groff takes, with the options of its help") {
  const Site site;
  site.Out("man pages");
  const Output warnings = site.Shell("groff -man -Tutf8 -ww -z pages/*.1");
  CHECK(warnings.exit_code == 0);
  CHECK(warnings.err.empty());
  const auto page = [&](const std::string& name) {
    return site.Shell("groff -man -Tascii -P-cbou pages/" + name + ".1").out;
  };
  CHECK_CONTAINS(page("mgmt"), "mgmt-network-rails-list-cluster(1)");
  CHECK_CONTAINS(page("mgmt-health"), "mgmt-health-outliers(1)");
  CHECK(!absl::StrContains(page("mgmt") + site.Out("--help"), "complete-line"));
  const std::string list = page("mgmt-nodes-list");
  const std::string help = site.Out("nodes list --help");
  int options = 0;
  for (const absl::string_view word : absl::StrSplit(help, absl::ByAnyChar(" \n"))) {
    if (!absl::StartsWith(word, "--")) continue;
    CHECK_CONTAINS(list, word);
    ++options;
  }
  CHECK(options > 10);
}

TEST_CASE("oci-hpc's plumbing is answered with one line on what to do") {
  const Site site;
  const std::pair<std::string, std::string> cases[] = {
      {"services all --http_port 9876", "mgmt status"},
      {"services", "mgmt status"},
      {"services ansible", "mgmt nodes exec"},
      {"database scan-vcn 10.0.0.0/24 --dns", "mgmt adopt"},
      {"--config mgmt.ini nodes list", "--socket"},
      {"--socket s --no-active-healthchecks status", "`health` says which checks run"},
  };
  for (const auto& [arguments, advice] : cases) {
    const Output output = site.Shell("mgmt " + arguments);
    CHECK(output.exit_code == 2);
    CHECK(std::ranges::count(output.err, '\n') == 1);
    CHECK_CONTAINS(output.err, advice);
  }
}

}  // namespace
}  // namespace mgmt::nodes_test
