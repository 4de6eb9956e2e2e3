// MGMT_SEED picks other declarations.

#include <cstdlib>
#include <iostream>
#include <random>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "tests/accounting/accounted_slurm.h"

namespace mgmt::slurm::accounting {
namespace {

class RandomFiles {
 public:
  explicit RandomFiles(uint32_t seed) : random_(seed) {}

  std::string Next() {
    const Lines qos = Some({"q1", "q2"});
    const Lines accounts = Some({"a1", "a2", "a3"});
    std::string text = "accounting:\n  prune: true\n  qoses: {";
    for (size_t i = 0; i < qos.size(); ++i) {
      absl::StrAppend(&text, qos[i], ": {", Maybe("priority", {"1", "2"}),
                      Maybe("flags", {"NoDecay", "[DenyOnLimit, NoReserve]"}),
                      Maybe("max_tres_per_user", {"cpu=4", "{node: 1, mem: 3G}"}),
                      i > 0 ? Maybe("preempt", {qos[0]}) : "", "}, ");
    }
    text += "}\n  accounts: {";
    for (size_t i = 0; i < accounts.size(); ++i) {
      absl::StrAppend(&text, accounts[i], ": {",
                      i > 0 ? Maybe("parent_name", {accounts[random_() % i]}) : "", Limits(qos),
                      "}, ");
    }
    text += "}\n  users: {";
    for (const std::string& user : Some({"u1", "u2", "u3"})) {
      const Lines own = Some(accounts);
      for (const std::string& account : own) {
        absl::StrAppend(&text, user, " under ", account, Pick({"", "", " partition work"}), ": {",
                        "default_account: ", own[0], ", ", Limits(qos),
                        Maybe("admin_level", {"Operator"}), "}, ");
      }
    }
    return absl::StrCat(text, "}\n  licenses: {",
                        Maybe("m@s", {"{count: 5}", "{count: 9, percent_allowed: 50}"}), "}\n");
  }

 private:
  std::string Pick(const Lines& choices) { return choices[random_() % choices.size()]; }

  // Most of them, in any order.
  Lines Some(const Lines& all) {
    Lines some;
    for (const std::string& each : all) {
      if (random_() % 4 == 0) continue;
      some.insert(some.begin() + static_cast<int>(random_() % (some.size() + 1)), each);
    }
    return some;
  }

  std::string Maybe(const std::string& key, const Lines& values) {
    return random_() % 2 == 0 ? "" : key + ": " + Pick(values) + ", ";
  }

  std::string Limits(const Lines& qos) {
    std::string text = Maybe("max_jobs", {"0", "5", "absent"});
    text += Maybe("grp_tres", {"cpu=8", "{gres/gpu: 2, node: 1}"});
    if (qos.empty() || random_() % 2 == 0) return text;
    const std::string one = Pick(qos);
    return absl::StrCat(text, "qos: [normal, ", one, "], default_qos: ", Pick({"normal", one}),
                        ", ");
  }

  std::mt19937 random_;
};

std::string StateOf(const AccountedSlurm& rig) {
  v1::AccountingSpec state = testing::Must(Import(rig.commands));
  // Slurm takes an undeclared one from the first parent, and it has no value to go back to.
  for (v1::AccountingAccount& account : *state.mutable_accounts()) account.clear_organization();
  return state.ShortDebugString();
}

TEST_CASE("Any route to a declaration ends as a fresh start does", "[routes]") {
  const char* given = std::getenv("MGMT_SEED");
  const uint32_t seed = given != nullptr ? std::stoul(given) : 1;
  RandomFiles files(seed);
  const Lines route = {files.Next(), files.Next(), files.Next()};
  INFO("seed " << seed << "\n" << absl::StrJoin(route, "\n"));
  const AccountedSlurm rig;
  rig.Sync(route.back());
  const std::string fresh = StateOf(rig);
  for (const std::string& file : route) {
    INFO("on the way to file " << &file - route.data() + 1);
    CHECK(!rig.Prune(file).empty());
    CHECK(LinesOf(rig.Plan(file)).empty());
  }
  const std::string notes = absl::StrJoin(rig.Plan(route.back()).notes, "\n");
  if (absl::StrContains(notes, "this version of Slurm would delete")) {
    std::cout << "Not compared, since the route leaves entries behind: " << notes << "\n";
    return;
  }
  CHECK(StateOf(rig) == fresh);
}

}  // namespace
}  // namespace mgmt::slurm::accounting
