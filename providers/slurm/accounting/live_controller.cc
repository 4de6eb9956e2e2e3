// The part of live.h that asks slurmctld and slurm.conf.

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "base/status.h"
#include "base/text.h"
#include "providers/slurm/accounting/live.h"
#include "providers/slurm/conf_file.h"
#include "providers/slurm/listings.h"
#include "providers/slurm/reservations.h"

namespace mgmt::slurm::accounting {
namespace {

absl::StatusOr<std::vector<std::string>> AskController(const Commands& commands,
                                                       std::vector<std::string> argv) {
  const absl::StatusOr<std::string> text =
      commands.Run({.argv = std::move(argv), .env = {{"SLURM_TIME_FORMAT", "%s"}}});
  if (!text.ok()) {
    return absl::UnavailableError("slurmctld does not answer: " +
                                  OneLine(text.status().message(), 300));
  }
  return std::vector<std::string>(absl::StrSplit(*text, '\n', absl::SkipEmpty()));
}

}  // namespace

absl::StatusOr<LocalCluster> ReadLocalCluster(const Commands& commands) {
  const std::string& path = commands.settings().conf();
  ASSIGN_OR_RETURN(const std::string text, ReadFlattened(path));
  ASSIGN_OR_RETURN(const std::vector<Statement> statements, ParseStatements(path, text));
  LocalCluster local;
  for (const Statement& statement : statements) {
    if (statement.key == "clustername") local.name = absl::AsciiStrToLower(statement.value);
    if (statement.key == "accountingstoragetype") {
      local.has_slurmdbd = absl::EndsWithIgnoreCase(statement.value, "slurmdbd");
    }
  }
  if (!IsName(local.name)) return absl::UnavailableError(path + " has no usable ClusterName");
  return local;
}

bool IsOwnAssociation(const Id& id, const std::string& local) {
  return id.kind == Kind::kUser && id.cluster == local && id.under == "root" &&
         id.partition.empty() && absl::EqualsIgnoreCase(id.name, OwnUserName());
}

absl::StatusOr<Entries> ReadReservations(const Commands& commands) {
  ASSIGN_OR_RETURN(const std::vector<std::string> lines,
                   AskController(commands, {"scontrol", "--oneliner", "show", "reservations"}));
  Entries entries;
  for (const std::string& line : lines) {
    std::map<std::string, std::string> fields = FieldsOfLine(line);
    const std::string name = fields["ReservationName"];
    if (!line.starts_with("ReservationName=" + name + " StartTime=")) continue;
    if (IsOurReservation(name)) continue;
    Values values = {{"start_time", fields["StartTime"]}, {"end_time", fields["EndTime"]}};
    for (const Property& property : PropertiesOf(Kind::kReservation)) {
      const std::string value = NormalizeListed(property, fields[property.column]);
      if (!value.empty()) values[property.key] = value;
    }
    const std::set<std::string> flags = ItemsOf(fields["Flags"]);
    if (flags.contains("ALL_NODES")) values["all_nodes"];
    if (flags.contains("SPEC_NODES")) values["named_nodes"];
    if (fields.contains("CoreIDs")) values["some_cores"];
    entries.emplace(Id{Kind::kReservation, "", name}, std::move(values));
  }
  return entries;
}

absl::StatusOr<Uses> ReadUses(const Commands& commands) {
  Uses uses;
  ASSIGN_OR_RETURN(const std::vector<std::string> jobs,
                   AskController(commands, {"squeue", "--all", "--local", "--noheader",
                                            "--format=%v|%u|%a|%q|%W"}));
  for (const std::string& line : jobs) {
    std::vector<std::string> job =
        absl::StrSplit(absl::AsciiStrToLower(line), absl::MaxSplits('|', 4));
    job.resize(5);
    uses.associations.emplace(job[1], job[2]);
    uses.qos.merge(ItemsOf(job[3]));
    uses.reservations.merge(ItemsOf(job[0]));
    for (const absl::string_view license : absl::StrSplit(job[4], absl::ByAnyChar(",;|:*"))) {
      uses.licenses.emplace(license);
    }
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> partitions,
                   AskController(commands, {"scontrol", "--all", "--local", "--oneliner", "show",
                                            "partitions"}));
  for (const std::string& line : partitions) {
    std::map<std::string, std::string> fields = FieldsOfLine(absl::AsciiStrToLower(line));
    for (const char* key : {"qos", "allowqos", "denyqos"}) uses.qos.merge(ItemsOf(fields[key]));
  }
  return uses;
}

}  // namespace mgmt::slurm::accounting
