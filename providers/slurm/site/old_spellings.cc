#include "providers/slurm/site/old_spellings.h"

#include <algorithm>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace mgmt::slurm {
namespace {

class Modernizer {
 public:
  Modernizer(DeclaredLines& conf, std::vector<std::string>& notes) : conf_(conf), notes_(notes) {}

  void Controllers() {
    const bool overridden = !conf_.Find("SlurmctldHost").empty();
    const char* fate = overridden ? "is left out, as Slurm ignores it beside SlurmctldHost"
                                  : "became part of slurmctld_host";
    std::vector<std::string> hosts;
    Origin origin;
    for (const auto& [name_key, address_key] : {std::pair("ControlMachine", "ControlAddr"),
                                                std::pair("BackupController", "BackupAddr")}) {
      const auto name = Take(name_key, fate);
      const auto address = Take(address_key, fate);
      if (!name) continue;
      hosts.push_back(address ? absl::StrCat(name->value, "(", address->value, ")") : name->value);
      origin = name->origin;
    }
    if (!overridden) conf_.Set("SlurmctldHost", hosts, origin);
  }

  void Settings() {
    const auto crypto = Take("CryptoType", "became CredType");
    if (crypto && conf_.Find("CredType").empty()) {
      conf_.Set("CredType", {absl::StrReplaceAll(crypto->value, {{"crypto/", "cred/"}})},
                crypto->origin);
    }
    const bool overrides = conf_.Value("FastSchedule") == "2";
    const auto fast = Take("FastSchedule", overrides ? "became SlurmdParameters=config_overrides"
                                                     : "is left out, as Slurm has dropped it");
    if (overrides) conf_.AddItem("SlurmdParameters", "config_overrides", fast->origin);
    bool stores = false;
    const auto comment = Take("AccountingStoreJobComment", "is now part of AccountingStoreFlags");
    if (comment && absl::SimpleAtob(comment->value, &stores) && stores) {
      conf_.AddItem("AccountingStoreFlags", "job_comment", comment->origin);
    }
  }

  void Priorities() {
    for (DeclaredLine& line : conf_.lines) {
      const std::string priority = line.Value("priority");
      if (line.table != KeyTable::kPartition || priority.empty()) continue;
      std::erase_if(line.pairs, [](const ConfPair& pair) {
        return pair.name == "priority" || pair.name.starts_with("Priority");
      });
      line.Add("PriorityJobFactor", {priority}, line.origin);
      line.Add("PriorityTier", {priority}, line.origin);
      notes_.push_back(line.origin.Text() +
                       ": Priority became priority_job_factor and priority_tier");
    }
  }

  // Before it could repeat, a key's last line counted.
  void Repeats(Version version) {
    for (const SlurmKey& key : KeysIn(KeyTable::kSlurm)) {
      if (!key.may_repeat() || version >= key.repeats_since) continue;
      const std::vector<const ConfPair*> found = conf_.Find(key.name);
      if (found.size() < 2) continue;
      const ConfPair last = *found.back();
      notes_.push_back(absl::StrCat(last.origin.Text(), ": this Slurm runs only the last ",
                                    key.name, ", so the others are left out"));
      conf_.Set(key.name, {last.value}, last.origin);
    }
  }

 private:
  std::optional<ConfPair> Take(const char* key, const char* fate) {
    const std::vector<const ConfPair*> found = conf_.Find(key);
    if (found.empty()) return std::nullopt;
    ConfPair pair = *found.back();
    conf_.Set(pair.name, {}, {});
    notes_.push_back(absl::StrCat(pair.origin.Text(), ": ", key, " ", fate));
    return pair;
  }

  DeclaredLines& conf_;
  std::vector<std::string>& notes_;
};

}  // namespace

void ModernizeSlurmConf(DeclaredLines& conf, Version version, std::vector<std::string>& notes) {
  Modernizer modernizer(conf, notes);
  modernizer.Controllers();
  modernizer.Settings();
  modernizer.Priorities();
  modernizer.Repeats(version);
}

std::vector<Statement> InTodaysSpelling(KeyTable file, const std::vector<Statement>& statements,
                                        Version version) {
  DeclaredLines conf{.table = file};
  conf.Read(statements);
  std::vector<std::string> unused;
  if (file == KeyTable::kSlurm) ModernizeSlurmConf(conf, version, unused);
  std::vector<Statement> spelled;
  for (DeclaredLine& line : conf.lines) {
    std::ranges::sort(line.pairs.begin() + 1, line.pairs.end(), {}, &ConfPair::name);
    for (Statement& each : ParseStatements("", line.Text()).value_or(std::vector<Statement>())) {
      each.where = line.origin.source_line;
      spelled.push_back(std::move(each));
    }
  }
  return spelled;
}

}  // namespace mgmt::slurm
