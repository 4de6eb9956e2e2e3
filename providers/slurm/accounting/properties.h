// The properties of each kind of entry, and the one form in which their values are compared.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"

namespace mgmt::slurm::accounting {

// In the order in which they are made. A share is a cluster's part of a licence.
enum class Kind { kFederation, kCluster, kQos, kAccount, kUser, kLicense, kShare, kReservation };

struct Property {
  enum class Type {
    kName,
    kNames,
    // Names that keep their case, and may start with '-'.
    kTokens,
    // An expression without spaces, which Slurm alone understands.
    kPhrase,
    kText,
    kCount,
    kShares,
    kFactor,
    // Times: rounded up to minutes, a bare number being seconds, and exact.
    kMinutes,
    kSeconds,
    kSpan,
    kTres,
    kLicenses,
    kHostlist,
    kChoice,
    kChoices,
    kReservationFlags,
  };
  // Which entries of one name share the value.
  enum class Scope { kEntry, kCluster, kAccount, kDatabase };

  // In the cluster file.
  std::string key;
  // For sacctmgr or scontrol.
  std::string column;
  Type type;
  // The value of a new entry. None where `absent` cannot bring that back.
  std::optional<std::string> unset = "";
  Scope scope = Scope::kEntry;
  std::vector<std::string> choices;
};

using enum Property::Type;

const std::vector<Property>& PropertiesOf(Kind kind);
// The key must be one of the kind's.
const Property& PropertyOf(Kind kind, absl::string_view key);

// The normal form, which the cluster file and Slurm both accept. Lists have commas.
absl::StatusOr<std::string> Normalize(const Property& property, absl::string_view text);
// The same for what Slurm printed. What cannot be understood stays as it is.
std::string NormalizeListed(const Property& property, absl::string_view text);

// The value to give sacctmgr or scontrol so that `live` becomes `wanted`.
std::string Argument(const Property& property, const std::string& wanted, const std::string& live);

// Whether the text can stand for itself in a command of sacctmgr.
bool IsName(absl::string_view text);
inline constexpr char kNameRule[] =
    "a name of at most 64 letters, digits, '_', '.', '@' and '-' that starts with none of the last "
    "three";

std::set<std::string> ItemsOf(absl::string_view list);
// "cpu" of "cpu=4".
std::string NameOfItem(const std::string& item);

// Seconds, from any of Slurm's forms: MM, MM:SS, HH:MM:SS, D-HH, D-HH:MM and D-HH:MM:SS.
std::optional<int64_t> ParseSpan(absl::string_view text);
std::string FormatSpan(int64_t seconds);

}  // namespace mgmt::slurm::accounting
