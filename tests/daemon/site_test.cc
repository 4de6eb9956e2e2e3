#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "daemon/site/changes.h"
#include "daemon/site/host_problems.h"
#include "google/protobuf/text_format.h"
#include "tests/support/testing.h"

namespace mgmt {
namespace {

using SiteLines = std::vector<std::string>;

template <typename Message>
Message FromText(const std::string& text) {
  Message message;
  REQUIRE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

SiteLines SiteChanges(const std::string& before, const std::string& after) {
  SiteLines lines;
  for (const auto& change : ChangesBetween(FromText<v1::Site>(before), FromText<v1::Site>(after))) {
    lines.push_back(absl::StrCat(change.action(), " ", change.kind(), " ", change.name(), ":",
                                 absl::StrJoin(change.keys(), ",")));
  }
  return lines;
}

TEST_CASE("Changes name entries and keys, and no values") {
  CHECK(SiteChanges("slurm { partitions {key: 'a'} partitions {key: 'b'} }",
                    "slurm { partitions {key: 'b' max_time: '5'} switches {key: 's'}"
                    "        slurm_conf_override {key: 'MaxJobCount' value: '9'} }") ==
        SiteLines{"update partition b:max_time", "remove partition a:", "create switch s:",
                  "update slurm :slurm_conf_override.MaxJobCount"});
  CHECK(SiteChanges("setup {name: 'a'} setup {name: 'b'}", "setup {name: 'b'} setup {name: 'a'}") ==
        SiteLines{"update setup :order"});
  CHECK(SiteChanges("sources {section: 'setup' path: '/a' content: 'x'}",
                    "sources {section: 'setup' path: '/a' content: 'y'}") ==
        SiteLines{"update setup :/a"});
  CHECK(SiteChanges("accounting { accounts {key: 'physics'} }", "accounting {}") ==
        SiteLines{"update accounting :accounts"});
  CHECK(SiteChanges("", "health {enabled: false active_hours: 0}") ==
        SiteLines{"update health :enabled,active_hours"});
}

TEST_CASE("Hosts have settled once those in service have finished the last plan") {
  SiteLines news;
  HostStates hosts([&](const char* reason, const std::string& node, const std::string&) {
    news.push_back(absl::StrCat(reason, " ", node));
  });
  const auto settled = [&] { return hosts.AwaitSettled(absl::ZeroDuration()); };
  const auto plan =
      FromText<v1::HostPlan>("revision: '2' steps {name: 'a'} steps {name: 'b' background: true}");
  for (const std::string node : {"old", "new"}) {
    hosts.Connect(node, true);
    hosts.Describe(node, node, node == "old");
    hosts.Sent(node, plan);
  }
  CHECK_FALSE(settled());
  hosts.Take("old", FromText<v1::HostReport>("revision: '1' steps {name: 'a' state: DONE}"));
  CHECK_FALSE(settled());
  hosts.Take("old", FromText<v1::HostReport>("revision: '2' steps {name: 'a' state: RUNNING}"));
  CHECK_FALSE(settled());
  CHECK_CONTAINS(HostProblems(hosts.All(), true).at(0), "old: set-up is still at work");

  const auto failed = FromText<v1::HostReport>(
      "revision: '2' steps {name: 'a' state: FAILED error: 'x\\ny'} steps {name: 'b' state: "
      "RUNNING}");
  for (int i = 0; i < 2; ++i) hosts.Take("old", failed);
  CHECK(settled());
  CHECK(news == SiteLines{"StepFailed old"});
  CHECK_CONTAINS(HostProblems(hosts.Troubled(), false).at(0), "old: step a failed");

  hosts.Sent("old", FromText<v1::HostPlan>("revision: '3'"));
  hosts.Disconnect("old");
  CHECK(settled());
  REQUIRE(hosts.Failures().size() == 1);
  CHECK(hosts.Failures()[0].step.error() == "x y");
}

}  // namespace
}  // namespace mgmt
