#include "agent/active/readings.h"

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <nlohmann/json.hpp>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace mgmt::agent::active {
namespace {

using Json = nlohmann::json;
using Words = std::vector<absl::string_view>;

Words EndedLines(absl::string_view text) {
  Words lines = absl::StrSplit(text, '\n');
  lines.pop_back();
  return lines;
}

Words WordsOf(absl::string_view line) {
  return absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
}

std::optional<double> Amount(absl::string_view word) {
  double value = 0;
  if (!absl::SimpleAtod(word, &value) || !std::isfinite(value) || value < 0) return std::nullopt;
  return value;
}

// The words after "`title` :", or none.
Words SummaryOf(absl::string_view line, absl::string_view title) {
  const size_t colon = line.find(':');
  if (!absl::StartsWith(line, title) || colon == absl::string_view::npos) return {};
  return WordsOf(line.substr(colon + 1));
}

// Tools may print warnings first.
Json JsonIn(absl::string_view output) {
  output.remove_prefix(std::min(output.find('{'), output.size()));
  return Json::parse(output.begin(), output.end(), nullptr, /*allow_exceptions=*/false);
}

const Json& Member(const Json& object, const char* key) {
  static const Json none;
  return object.is_object() && object.contains(key) ? object[key] : none;
}

std::string TextAt(const Json& object, const char* key) {
  const Json& value = Member(object, key);
  return value.is_string() ? value.get<std::string>() : value.is_number() ? value.dump() : "";
}

// DCGM's errors that blame files, libraries, settings or other processes, and not the GPU.
bool IsTroubleOfSetUp(const Json& warning) {
  constexpr int kIds[] = {18, 21, 22, 25, 26, 28, 29, 44, 47, 53, 56, 73};
  int id = 0;
  return absl::SimpleAtoi(TextAt(warning, "error_id"), &id) && std::ranges::count(kIds, id) > 0;
}

// DCGM 3 writes "GPU Memory" for the test memory.
std::string TestName(const Json& test) {
  return absl::StrReplaceAll(absl::AsciiStrToLower(TextAt(test, "name")),
                             {{"gpu ", ""}, {" ", "_"}});
}

struct DiagnosisTally {
  void Add(const Json& test, const Json& result, bool asked) {
    const std::string status = TextAt(result, "status");
    if (status == "Pass" || status == "Warn") {
      passed |= asked;
    } else if (status != "Skip" && status != "Not Run") {
      const Json& warnings = Member(result, "warnings");
      const Json& first = warnings.is_array() && !warnings.empty() ? warnings[0] : warnings;
      const std::string gpu = TextAt(result, "gpu_id") + TextAt(result, "entity_id");
      std::string& kept = asked && status == "Fail" && !IsTroubleOfSetUp(first) ? fault : trouble;
      if (!kept.empty()) return;
      kept = absl::StrCat("the test ", TestName(test), " failed", gpu.empty() ? "" : " on GPU ",
                          gpu, ": ", TextAt(first, "warning"));
    }
  }

  bool passed = false;
  std::string fault;
  std::string trouble;
};

}  // namespace

CollectiveReading ReadCollective(absl::string_view output) {
  CollectiveReading reading;
  std::set<absl::string_view> ranks;
  bool checked = false;
  std::optional<double> average;
  for (const absl::string_view line : EndedLines(output)) {
    const Words words = WordsOf(line);
    uint64_t number = 0;
    if (words.size() > 3 && words[0] == "#" && words[1] == "Rank") {
      ranks.insert(words[2]);
    } else if (words.size() >= 11 && absl::SimpleAtoi(words[0], &number)) {
      // The columns before the two groups of four differ between versions and collectives.
      if (const auto bus = Amount(words[words.size() - 6])) {
        reading.bus_bandwidths.emplace_back(number, *bus);
      }
    } else if (const Words count = SummaryOf(line, "# Out of bounds values"); count.size() == 2) {
      checked = count[0] == "0" && count[1] == "OK";
      reading.wrong |= count[0] != "0" && count[1] == "FAILED";
    } else if (const Words bus = SummaryOf(line, "# Avg bus bandwidth"); !bus.empty()) {
      average = Amount(bus[0]);
    } else if (reading.failure.empty()) {
      for (const char* mark : {"Test CUDA failure", "Test HIP failure", "Test NCCL failure"}) {
        if (absl::StrContains(line, mark)) reading.failure = std::string(line);
      }
    }
  }
  reading.ranks = static_cast<int>(ranks.size());
  if (!checked || !average || reading.bus_bandwidths.empty()) return reading;
  const auto [least, most] =
      std::ranges::minmax(reading.bus_bandwidths, {}, &std::pair<uint64_t, double>::second);
  // The average also takes in the runs in place, which on small sizes differ widely.
  if (*average >= least.second / 2 - 0.01 && *average <= most.second * 2 + 0.01) {
    reading.average = average;
  }
  return reading;
}

std::optional<double> ReadPerftest(absl::string_view output, uint64_t bytes) {
  constexpr double kGbitsPerMib = 8.0 * (1 << 20) / 1e9;
  size_t column = 0;
  double scale = 1;
  for (const absl::string_view line : EndedLines(output)) {
    const Words words = WordsOf(line);
    if (!words.empty() && words[0] == "#bytes") {
      // Older versions write MB for MiB.
      const bool mib = absl::StrContains(line, "BW average[M");
      column = mib || absl::StrContains(line, "BW average[Gb/sec]") ? 3
               : absl::StrContains(line, "t_avg[usec]")             ? 5
                                                                    : 0;
      scale = mib ? kGbitsPerMib : 1;
    } else if (column > 0 && words.size() > column + 1 && words[0] == absl::StrCat(bytes)) {
      const std::optional<double> value = Amount(words[column]);
      if (value && *value > 0) return *value * scale;
    }
  }
  return std::nullopt;
}

Verdict ReadFryer(absl::string_view output) {
  const size_t complaint = output.find("Some GPUs are not healthy");
  if (complaint != absl::string_view::npos) {
    return {Verdict::Kind::kFailed, std::string(output.substr(complaint, 300))};
  }
  if (absl::StrContains(output, "All GPUs seem healthy")) return {Verdict::Kind::kPassed};
  return {};
}

Verdict ReadDiagnosis(absl::string_view output, const std::vector<std::string>& tests) {
  const Json all = JsonIn(output);
  const Json& report =
      Member(all, all.contains("DCGM Diagnostic") ? "DCGM Diagnostic" : "DCGM GPU Diagnostic");
  DiagnosisTally tally;
  tally.trouble = TextAt(report, "runtime_error");
  for (const Json& category : Member(report, "test_categories")) {
    for (const Json& test : Member(category, "tests")) {
      const bool asked = std::ranges::count(tests, TestName(test)) > 0;
      for (const Json& result : Member(test, "results")) tally.Add(test, result, asked);
    }
  }
  if (!tally.fault.empty()) return {Verdict::Kind::kFailed, tally.fault};
  if (tally.passed && tally.trouble.empty()) return {Verdict::Kind::kPassed};
  const bool skipped = tally.trouble.empty() && report.contains("test_categories");
  return {Verdict::Kind::kNone, skipped ? "DCGM has skipped its tests" : tally.trouble};
}

Verdict ReadRvs(absl::string_view output, int gpus) {
  int passed = 0;
  for (const absl::string_view line : EndedLines(output)) {
    if (!absl::StrContains(line, "[RESULT]")) continue;
    for (const char* mark : {"met: FALSE", "met :FALSE", "self-check error"}) {
      if (absl::StrContains(line, mark)) return {Verdict::Kind::kFailed, std::string(line)};
    }
    passed += absl::StrContains(line, "met: TRUE") || absl::StrContains(line, "met :TRUE");
  }
  if (passed >= std::max(gpus, 1)) return {Verdict::Kind::kPassed};
  return {Verdict::Kind::kNone,
          passed == 0 ? "" : absl::StrCat("it has tested ", passed, " of ", gpus, " GPUs")};
}

DriveReading ReadFio(absl::string_view output) {
  const Json all = JsonIn(output);
  const Json& jobs = Member(all, "jobs");
  if (!jobs.is_array() || jobs.empty()) return {};
  const std::string error = TextAt(jobs[0], "error");
  // A medium's error is ENODATA.
  if (error == absl::StrCat(EIO) || error == absl::StrCat(ENODATA)) return {.io_error = true};
  const std::optional<double> rate = Amount(TextAt(Member(jobs[0], "read"), "bw_bytes"));
  if (error != "0" || !rate || *rate == 0) return {};
  return {.mb_per_s = *rate / 1e6};
}

DriveReading ReadDd(absl::string_view output) {
  if (absl::StrContains(output, "Input/output error") ||
      absl::StrContains(output, "No data available")) {
    return {.io_error = true};
  }
  for (const absl::string_view line : EndedLines(output)) {
    const Words words = WordsOf(line);
    const auto copied = std::ranges::find(words, absl::string_view("copied,"));
    if (words.end() - copied < 3) continue;
    const double bytes = Amount(words[0]).value_or(0);
    const double seconds = Amount(copied[1]).value_or(0);
    if (bytes > 0 && seconds > 0) return {.mb_per_s = bytes / seconds / 1e6};
  }
  return {};
}

std::string ReadDefaultInterface(absl::string_view routes) {
  std::string best;
  int64_t lowest = INT64_MAX;
  for (const absl::string_view line : EndedLines(routes)) {
    const Words words = WordsOf(line);
    int64_t metric = 0;
    if (words.size() > 7 && words[1] == "00000000" && words[7] == "00000000" &&
        absl::SimpleAtoi(words[6], &metric) && metric < lowest) {
      lowest = metric;
      best = std::string(words[0]);
    }
  }
  return best;
}

}  // namespace mgmt::agent::active
