// Packages, files, mounts, scripts and playbooks.
#include <algorithm>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "base/text.h"
#include "daemon/config/setup/kinds.h"
#include "daemon/config/setup/steps.h"
#include "proto/sources.h"

namespace mgmt::config {
namespace {

constexpr Format kStepPackage{"[A-Za-z0-9][A-Za-z0-9+._:-]*(=[A-Za-z0-9+.:~_*^-]+)?",
                              "one package's name, with or without =VERSION"};
constexpr Format kStepOwner{"[A-Za-z0-9_][A-Za-z0-9_.@-]*", "a name or a number", 64};
constexpr Format kStepVariable{"[A-Za-z_][A-Za-z0-9_]*",
                               "a variable's name of letters, digits and '_'"};
constexpr Format kMountWord{"[!-,.-~][!-~]*", "one word that does not start with '-'", 1000};
// Linux takes 128 KiB for one variable.
constexpr size_t kLongestVariable = 64 << 10;

void CheckStepMode(const Place& place, v1::StepSpec::File& file) {
  if (file.mode().empty()) return;
  const std::optional<uint32_t> mode = ParseFileMode(absl::StripAsciiWhitespace(file.mode()));
  // Tools that turn YAML into JSON write 0644 as 420.
  const bool odd = mode && ((*mode & 0400) == 0 || ((*mode >> 3 | *mode) & ~(*mode >> 6) & 7) != 0);
  if (!mode) {
    place.Refuse("mode", Quote(file.mode()) + " is not an octal mode such as \"0644\"");
  } else if (odd) {
    place.Refuse("mode", absl::StrCat("as an octal mode, ", Quote(file.mode()),
                                      " keeps the owner from reading, or lets others do more; "
                                      "write one such as \"0644\""));
  } else if (!file.secret_file().empty() && (*mode & 7) != 0) {
    place.Refuse("mode", "opens a secret to every user; end it in 0, and give an owner or group");
  } else {
    file.set_mode(absl::StrFormat("%04o", *mode));
  }
}

void CheckFileStep(const SiteCheck& check, const Place& place, v1::StepSpec::File& file) {
  Require(place, "path", file.path());
  if (file.path().ends_with('/')) place.Refuse("path", "must name a file, not a folder");
  CheckPathOnHost(place, "path", *file.mutable_path());
  if (const std::string why = WhyPathIsTaken(file.path(), check); !why.empty()) {
    place.Refuse("path", absl::StrCat(file.path(), " ", why));
  }
  const int origins = file.has_content() + !file.source().empty() + !file.secret_file().empty();
  if (origins > 1 || (origins == 0 && !place.Flawed())) {
    place.RefuseValue("file", "needs exactly one of content, source and secret_file");
  }
  check.TakeSource(kSetupSection, place, "source", file.source());
  TakeStepSecret(check, place, "secret_file", file.secret_file());
  CheckStepMode(place, file);
  CheckFormat(place, "owner", file.owner(), kStepOwner);
  CheckFormat(place, "group", file.group(), kStepOwner);
}

void CheckMountStep(const Place& place, v1::StepSpec::Mount& mount) {
  Require(place, "device", mount.device(), "such as 10.0.0.5:/export");
  Require(place, "path", mount.path());
  CheckFormat(place, "device", mount.device(), kMountWord);
  CheckFormat(place, "type", mount.type(), kMountWord);
  CheckFormat(place, "options", mount.options(), kMountWord);
  CheckPathOnHost(place, "path", *mount.mutable_path());
  if (mount.path().empty()) return;
  for (const char* needed : {"/etc/", "/usr/bin/", "/var/lib/mgmt-agent/", "/var/lib/mgmt/",
                             "/run/munge/", "/run/mgmt/", "/proc/", "/sys/", "/dev/"}) {
    if (absl::StartsWith(needed, mount.path() + "/")) {
      place.Refuse("path", absl::StrCat("would hide ", needed, ", which the host needs"));
    }
  }
}

void CheckScriptStep(const SiteCheck& check, const Place& place, const v1::StepSpec& step) {
  if (!step.script().empty() && !step.script_source().empty()) {
    return place.Refuse("script_source", "cannot go with script");
  }
  check.TakeSource(kSetupSection, place, "script_source", step.script_source());
  const bool inlined = !step.script().empty();
  const std::string& text =
      inlined ? step.script() : SourceOf(check.site, kSetupSection, step.script_source());
  const size_t line_end = text.find('\n');
  const bool from_windows =
      line_end != std::string::npos && line_end > 0 && text[line_end - 1] == '\r';
  if (from_windows || text.starts_with("\xef\xbb\xbf")) {
    place.Refuse(inlined ? "script" : "script_source",
                 "has Windows line ends or a byte order mark, which no shell reads; use dos2unix");
  }
}

void CheckPlaybookStep(const SiteCheck& check, const Place& place, v1::StepSpec& step) {
  const std::string& source = step.playbook_source();
  if (source.empty()) {
    if (step.playbook().starts_with('/')) {
      return CheckPathOnHost(place, "playbook", *step.mutable_playbook());
    }
    return place.Refuse("playbook",
                        "must be an absolute path on the host, or go with playbook_source, the "
                        "folder on the controller that holds it");
  }
  check.TakeSources(kSetupSection, place, "playbook_source", source);
  if (place.Flawed()) return;
  const auto files = SourcesUnder(check.site, kSetupSection, source);
  if (files.size() == 1 && files[0]->path() == source) {
    if (!step.playbook().empty()) place.Refuse("playbook", "needs a folder as playbook_source");
    return;
  }
  std::vector<std::string> names;
  for (const v1::Site::Source* file : files) {
    names.push_back(std::filesystem::path(file->path()).lexically_relative(source));
    if (!file->secret_stamp().empty()) {
      place.Refuse("playbook_source", absl::StrCat("holds the secret ", file->path()));
    }
  }
  if (step.playbook().empty()) step.set_playbook("site.yml");
  if (std::ranges::count(names, step.playbook()) > 0) return;
  const std::string nearest = NearestSpelling(step.playbook(), names);
  place.Refuse("playbook", absl::StrCat(source, " has no file ", Quote(step.playbook()),
                                        nearest.empty() ? "" : "; did you mean " + nearest + "?"));
}

void CheckStepInputs(const SiteCheck& check, const Place& place, const v1::StepSpec& step) {
  const bool script = IsScriptStep(step);
  const bool playbook = IsPlaybookStep(step);
  if (!script && !step.environment().empty()) place.Refuse("environment", "is for a script");
  if (!playbook && !step.variables().empty()) place.Refuse("variables", "is for a playbook");
  for (const char* key : {"secret_files", "user", "every_boot"}) {
    if (!script && !playbook && place.Has(key)) place.Refuse(key, "is for a script or playbook");
  }
  CheckFormat(place, "user", step.user(), kStepOwner);
  CheckVariablePairs(place, "environment", step.environment(), /*many_lines=*/true);
  CheckVariablePairs(place, "variables", step.variables(), /*many_lines=*/true);
  CheckVariablePairs(place, "secret_files", step.secret_files(), /*many_lines=*/false);
  const Place secrets = place.At("secret_files");
  for (const v1::StepSpec::Pair& secret : step.secret_files()) {
    Require(secrets, secret.key(), secret.value());
    TakeStepSecret(check, secrets, secret.key(), secret.value());
    for (const v1::StepSpec::Pair& plain : script ? step.environment() : step.variables()) {
      if (plain.key() == secret.key()) secrets.Refuse(secret.key(), "also has a plain value");
    }
  }
}

}  // namespace

void CheckPathOnHost(const Place& map, absl::string_view key, std::string& path) {
  if (path.empty()) return;
  if (path.ends_with('/') && path != "/") path.pop_back();
  if (!path.starts_with('/')) return map.Refuse(key, Quote(path) + " is not an absolute path");
  const std::string parts = path + "/";
  if (path.size() > 1000 || absl::StrContains(parts, "//") || absl::StrContains(parts, "/./") ||
      absl::StrContains(parts, "/../") || std::ranges::any_of(path, absl::ascii_iscntrl)) {
    map.Refuse(key,
               Quote(path) + " must be a short path below /, without //, . or .., on one line");
  }
}

void TakeStepSecret(const SiteCheck& check, const Place& map, absl::string_view key,
                    const std::string& path) {
  if (path.empty() || path.starts_with('/')) return check.TakeSecret(kSetupSection, map, key, path);
  map.Refuse(key, "must be the absolute path of the file on the controller that holds the secret");
}

void CheckVariablePairs(const Place& map, absl::string_view key,
                        const google::protobuf::RepeatedPtrField<v1::StepSpec::Pair>& pairs,
                        bool many_lines) {
  const Place place = map.At(key);
  for (const v1::StepSpec::Pair& pair : pairs) {
    const std::string& value = pair.value();
    if (!Fits(pair.key(), kStepVariable)) {
      place.At(pair.key())
          .RefuseValue(key, absl::StrCat(Quote(pair.key()), " is not ", kStepVariable.description));
    } else if (value.size() > kLongestVariable || value.find('\0') != std::string::npos) {
      place.Refuse(pair.key(), "may have at most 64 KiB, and no zero byte");
    } else if (!many_lines && std::ranges::any_of(value, absl::ascii_iscntrl)) {
      place.Refuse(pair.key(), "must be one line");
    }
  }
}

void CheckPlainStep(const SiteCheck& check, const Place& place, v1::StepSpec& step) {
  for (const std::string& name : step.packages()) {
    CheckFormat(place, "packages", name, kStepPackage);
    if (name.empty()) place.Refuse("packages", "has an empty item");
  }
  if (step.has_file()) CheckFileStep(check, place.At("file"), *step.mutable_file());
  if (step.has_mount()) CheckMountStep(place.At("mount"), *step.mutable_mount());
  if (IsScriptStep(step)) CheckScriptStep(check, place, step);
  if (IsPlaybookStep(step)) CheckPlaybookStep(check, place, step);
  CheckStepInputs(check, place, step);
}

}  // namespace mgmt::config
