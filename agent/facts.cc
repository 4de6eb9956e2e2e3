#include "agent/facts.h"

#include <nlohmann/json.hpp>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "agent/waiting.h"
#include "base/digest.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"
#include "base/status.h"
#include "base/text.h"

namespace mgmt::agent {
namespace {

constexpr absl::Duration kMetadataPatience = absl::Seconds(10);
constexpr size_t kLongestFact = 255;

std::string ReadSerial(const std::string& path) {
  return OneLine(ReadFile(path, 4096).value_or(""), kLongestFact);
}

// UNAVAILABLE unless the service has answered. A virtual machine's has no such document.
absl::StatusOr<nlohmann::json> FetchHostDocument(const std::string& url) {
  const absl::StatusOr<std::string> reply = RunChecked(
      {.argv = {"curl", "-q", "--silent", "--show-error", "--noproxy", "*", "--max-time", "5",
                "--max-filesize", "1000000", "--header", "Authorization: Bearer Oracle",
                "--write-out", "%{http_code}", "--url", url}});
  if (!reply.ok()) return absl::UnavailableError(absl::StrCat(url, ": ", reply.status().message()));
  const size_t size = reply->size() - std::min<size_t>(reply->size(), 3);
  const std::string code = reply->substr(size);
  if (code == "404") return nlohmann::json::object();
  if (code != "200") return absl::UnavailableError(absl::StrCat(url, " answered ", code));
  nlohmann::json document = nlohmann::json::parse(reply->substr(0, size), nullptr, false);
  if (!document.is_object()) return absl::UnavailableError(url + " is not a JSON object");
  return document;
}

std::string FactAt(const nlohmann::json& object, const char* key) {
  const auto found = object.find(key);
  if (found == object.end() || !found->is_string()) return "";
  return OneLine(found->get<std::string>(), kLongestFact);
}

absl::Status ReadPlacement(const std::string& metadata_url, v1::HostFacts& facts) {
  if (metadata_url == "none") return absl::OkStatus();
  ASSIGN_OR_RETURN(nlohmann::json host, FetchHostDocument(metadata_url + "/host/"));
  facts.set_rack(FactAt(host, "rackId"));
  const nlohmann::json& network = host["rdmaTopologyData"];
  facts.set_host_id(FactAt(network, "customerHostId"));
  facts.set_island(FactAt(network, "customerHPCIslandId"));
  facts.set_network_block(FactAt(network, "customerNetworkBlock"));
  facts.set_rail(FactAt(network, "customerLocalBlock"));
  facts.set_fabric(FactAt(network, "customerGpuMemoryFabric"));
  return absl::OkStatus();
}

// FAILED_PRECONDITION, because the driver loads some time after boot.
absl::Status ReadTrayIndex(v1::HostFacts& facts) {
  const absl::StatusOr<std::string> report = RunChecked({.argv = {"nvidia-smi", "-q"}});
  if (!report.ok()) return absl::FailedPreconditionError(report.status().message());
  for (const absl::string_view line : absl::StrSplit(*report, '\n')) {
    const std::pair<absl::string_view, absl::string_view> entry = absl::StrSplit(line, ':');
    int index = 0;
    if (absl::StripAsciiWhitespace(entry.first) == "Tray Index" &&
        absl::SimpleAtoi(entry.second, &index)) {
      facts.set_rack_index(index);
      return absl::OkStatus();
    }
  }
  return absl::FailedPreconditionError("nvidia-smi -q shows no Tray Index");
}

}  // namespace

Facts::Facts(FactSources sources, std::function<bool(const v1::HostFacts&)> tell)
    : sources_(std::move(sources)), tell_(std::move(tell)) {
  known_.set_run_id(RandomHex(8));
  known_.set_serial(ReadSerial(sources_.serial_file));
}

absl::Status Facts::Refresh() {
  const std::lock_guard one_reading(reading_);
  std::unique_lock lock(mutex_);
  v1::HostFacts facts = known_;
  lock.unlock();
  if (const std::string serial = ReadSerial(sources_.serial_file); !serial.empty()) {
    facts.set_serial(serial);
  }
  absl::Status status = ReadPlacement(sources_.metadata_url, facts);
  if (!facts.fabric().empty()) status.Update(ReadTrayIndex(facts));
  lock.lock();
  known_ = facts;
  lock.unlock();
  TellNews();
  return status;
}

absl::Status Facts::Await(absl::Time driver_deadline) {
  const absl::Time metadata_deadline = absl::Now() + kMetadataPatience;
  for (Backoff backoff(absl::Milliseconds(200), absl::Seconds(2));;) {
    absl::Status status = Refresh();
    const absl::Time deadline = absl::IsUnavailable(status) ? metadata_deadline : driver_deadline;
    if (status.ok() || absl::Now() >= deadline) return status;
    absl::SleepFor(backoff.Next());
  }
}

void Facts::KeepTrying() {
  absl::Status status = Refresh();
  if (!status.ok()) log::Warn("some facts are missing", {{"cause", status.message()}});
  for (Backoff backoff(absl::Seconds(1), absl::Minutes(10)); !status.ok(); status = Refresh()) {
    absl::SleepFor(backoff.Next());
  }
}

v1::HostFacts Facts::ForHello() {
  const std::lock_guard lock(mutex_);
  told_ = known_.SerializeAsString();
  return known_;
}

void Facts::TellNews() {
  const std::lock_guard lock(mutex_);
  const std::string present = known_.SerializeAsString();
  if (present != told_ && tell_(known_)) told_ = present;
}

}  // namespace mgmt::agent
