#include "providers/slurm/accounting/writer.h"

#include <algorithm>
#include <future>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::slurm::accounting {
namespace {

constexpr absl::Duration kWritePatience = absl::Minutes(10);
constexpr size_t kOrdersAtOnce = 8;
// Below this, `sacctmgr add` is as fast as `sacctmgr load`.
constexpr size_t kSmallestLoad = 3;
// Then something is wrong with all of them, and the rest would only take time.
constexpr int kMostRefusals = 12;

Command CommandFor(std::vector<std::string> argv, std::string input = "") {
  return {.argv = std::move(argv),
          .env = {{"TZ", "UTC"}},
          .input = std::move(input),
          .timeout = kWritePatience};
}

// The QOS that an association may use, which it may have from above.
std::set<std::string> UsableQos(const Entries& live, const Id& id, bool own_too) {
  std::vector<Id> line = AncestorsOf(live, id);
  if (own_too) line.insert(line.begin(), id);
  for (const Id& at : line) {
    if (const std::string list = ValueOf(live, at, "qos"); !list.empty()) return ItemsOf(list);
  }
  return {};
}

// Slurm refuses an account's new QOS while a member's default is an old one, and the member's new
// default while the account lacks it. For one round the account then has both.
void WidenQos(Step& step, const Entries& live) {
  std::string& wanted = step.values.at("qos");
  std::set<std::string> both = wanted.empty() ? UsableQos(live, step.id, false) : ItemsOf(wanted);
  const std::set<std::string> old = UsableQos(live, step.id, true);
  if (std::ranges::includes(old, both) || !std::ranges::all_of(old, IsName)) return;
  both.insert(old.begin(), old.end());
  wanted = absl::StrJoin(both, ",");
}

}  // namespace

std::string UnknownTresIn(const Step& step, const Live& live) {
  if (step.id.kind == Kind::kReservation || live.tres.empty()) return "";
  for (const auto& [key, value] : step.values) {
    if (PropertyOf(step.id.kind, key).type != kTres) continue;
    for (const std::string& item : ItemsOf(value)) {
      if (live.tres.contains(NameOfItem(item))) continue;
      return absl::StrCat(key, " names ", NameOfItem(item),
                          ", which is not among Slurm's AccountingStorageTRES");
    }
  }
  return "";
}

absl::Status Writer::Write(const std::vector<Step>& steps, const Live& live) {
  refusals_ = 0;
  known_users_ = live.users;
  const std::set<Id> troubled = Troubled();
  std::set<Id> coming;
  std::vector<Order> first;
  std::map<std::string, std::vector<Step>> associations;
  std::vector<Step> changes;
  std::vector<Order> last;
  for (const Step& step : steps) {
    if (!Admit(step, live, coming)) continue;
    const Id& id = step.id;
    if (!step.create) {
      changes.push_back(step);
      if (id.kind == Kind::kAccount && troubled.contains(id) && step.values.contains("qos")) {
        WidenQos(changes.back(), live.entries);
      }
      continue;
    }
    coming.insert(id);
    if (id.kind == Kind::kAccount || id.kind == Kind::kUser) {
      // A new cluster brings these.
      const bool is_given = id.name == "root" && (id.under.empty() || id.under == "root");
      if (!is_given || live.entries.contains(ClusterId(id.cluster))) {
        associations[id.cluster].push_back(step);
      }
    } else {
      (id.kind < Kind::kAccount ? first : last).push_back(CreationOrder(step));
    }
  }
  // A federation's members join together, so they wait for the one that is being made.
  if (!coming.empty() && coming.begin()->kind <= Kind::kCluster) {
    std::erase_if(changes, [](const Step& step) { return step.id.kind == Kind::kCluster; });
  }
  RETURN_IF_ERROR(Run(first));
  for (auto& [cluster, some] : associations) RETURN_IF_ERROR(CreateAssociations(std::move(some)));
  RETURN_IF_ERROR(Run(ChangeOrders(changes, live.entries, troubled)));
  return Run(last);
}

absl::Status Writer::Remove(const std::set<Id>& ids, const Live& live) {
  refusals_ = 0;
  return Run(RemovalOrders(ids, live.entries, Troubled()));
}

std::string Writer::ComplaintAbout(const Id& id) const {
  const auto found = complaints_.find(id);
  return found == complaints_.end() ? "" : found->second;
}

std::set<Id> Writer::Troubled() const {
  std::set<Id> ids;
  for (const auto& [id, complaint] : complaints_) ids.insert(id);
  return ids;
}

bool Writer::Admit(const Step& step, const Live& live, const std::set<Id>& coming) {
  std::string complaint = UnknownTresIn(step, live);
  if (step.create && (step.id.kind == Kind::kUser || step.values.contains("parent_name"))) {
    const Id above =
        AccountId(step.id.cluster,
                  step.id.kind == Kind::kUser ? step.id.under : step.values.at("parent_name"));
    if (above.name != "root" && !live.entries.contains(above) && !coming.contains(above)) {
      complaint = "there is no account " + above.name;
    }
  }
  if (!complaint.empty()) complaints_[step.id] = complaint;
  return complaint.empty();
}

absl::Status Writer::Run(const std::vector<Order>& orders) {
  for (size_t at = 0; at < orders.size() && (refusals_ < kMostRefusals || orders[at].follows);) {
    std::vector<std::future<absl::StatusOr<Output>>> outputs;
    for (size_t next = at; next < std::min(orders.size(), at + kOrdersAtOnce); ++next) {
      if (next > at && !(orders[at].independent && orders[next].independent)) break;
      outputs.push_back(std::async(std::launch::async, [this, order = &orders[next]] {
        return commands_.RunRaw(CommandFor(order->argv));
      }));
    }
    for (auto& output : outputs) RETURN_IF_ERROR(Note(orders[at++], output.get()));
  }
  return absl::OkStatus();
}

absl::Status Writer::Note(const Order& order, const absl::StatusOr<Output>& output) {
  RETURN_IF_ERROR(output.status());
  if (output->exit_code == 0 && output->err.empty()) return absl::OkStatus();
  if (output->exit_code != 0 && order.ids.size() == 1) ++refusals_;
  // Some refusals are only the last line of the standard output.
  const absl::string_view out = absl::StripAsciiWhitespace(output->out);
  const std::vector<std::string> words = absl::StrSplit(
      absl::StrCat(output->err, " ", output->exit_code == 0 ? "" : out.substr(out.rfind('\n') + 1)),
      absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
  for (const Id& id : order.ids) complaints_[id] = OneLine(absl::StrJoin(words, " "), 300);
  return absl::OkStatus();
}

absl::Status Writer::CreateAssociations(std::vector<Step> steps) {
  const std::string self = absl::AsciiStrToLower(OwnUserName());
  if (steps.size() < kSmallestLoad || known_users_.contains(self)) return Load(steps);
  // `load` serves only a caller who is in the database, as Slurm's user seldom is.
  const Id guest{Kind::kUser, steps.front().id.cluster, self, "root"};
  const auto own = std::ranges::stable_partition(
      steps, [&](const Step& step) { return step.id.kind != Kind::kUser || step.id.name != self; });
  RETURN_IF_ERROR(Run({CreationOrder({.id = guest})}));
  const absl::Status loaded = Load({steps.begin(), own.begin()});
  const int refusals = std::exchange(refusals_, 0);
  RETURN_IF_ERROR(Run(RemovalOrders({guest}, {{guest, {}}}, {})));
  refusals_ += refusals;
  RETURN_IF_ERROR(loaded);
  for (const Step& step : own) RETURN_IF_ERROR(Load({step}));
  return absl::OkStatus();
}

absl::Status Writer::Load(const std::vector<Step>& steps) {
  if (refusals_ >= kMostRefusals) return absl::OkStatus();
  if (steps.size() < kSmallestLoad) {
    for (const Step& step : steps) RETURN_IF_ERROR(Run({CreationOrder(step)}));
  } else {
    ASSIGN_OR_RETURN(const Output output,
                     commands_.RunRaw(CommandFor({"sacctmgr", "-i", "load", "file=/dev/stdin"},
                                                 LoadFile(steps, known_users_))));
    if (output.exit_code != 0) {
      const auto middle = steps.begin() + std::ssize(steps) / 2;
      RETURN_IF_ERROR(Load({steps.begin(), middle}));
      return Load({middle, steps.end()});
    }
  }
  for (const Step& step : steps) {
    if (step.id.kind == Kind::kUser) known_users_.insert(step.id.name);
  }
  return absl::OkStatus();
}

}  // namespace mgmt::slurm::accounting
