#include "daemon/config/place.h"

#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "base/text.h"

namespace mgmt::config {
namespace {

// The message travels in a gRPC trailer, which holds 8 KiB.
constexpr size_t kMaxProblemsShown = 15;
constexpr size_t kMaxProblemBytes = 450;

}  // namespace

absl::Status Problems::ToStatus() const {
  if (found_.empty()) return absl::OkStatus();
  std::vector<std::string> lines;
  for (const auto& [line, text] : found_) {
    if (lines.size() == kMaxProblemsShown) {
      lines.push_back(absl::StrCat("and ", found_.size() - kMaxProblemsShown, " more"));
      break;
    }
    lines.push_back(OneLine(text, kMaxProblemBytes));
  }
  return absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

Place Place::At(absl::string_view key) const {
  for (const Yaml::Entry& entry : node_->entries) {
    if (entry.key == key) return Within(entry);
  }
  static const Yaml* const nothing = new Yaml{.kind = Yaml::Kind::kMap};
  Place absent = *this;
  absent.node_ = nothing;
  return absent;
}

Place Place::Item(int index) const {
  return std::cmp_less(index, node_->entries.size()) ? Within(node_->entries[index]) : *this;
}

Place Place::Within(const Yaml::Entry& entry) const {
  Place inner(entry, *problems_);
  if (inner.label_.empty()) inner.label_ = label_;
  return inner;
}

bool Place::Has(absl::string_view key) const {
  for (const Yaml::Entry& entry : node_->entries) {
    if (entry.key != key) continue;
    const Yaml& value = *entry.value;
    return value.kind == Yaml::Kind::kText ? !value.text.empty() : value.kind != Yaml::Kind::kNull;
  }
  return false;
}

std::string Place::Locate(absl::string_view key) const { return At(key).Location(); }

std::string Place::Mention() const {
  return line_ == 0 ? std::string(label_) : absl::StrCat("line ", line_);
}

std::string Place::Location() const {
  return line_ == 0 ? std::string(label_) : absl::StrCat(problems_->file_name_, ":", line_);
}

void Place::Report(absl::string_view key, absl::string_view cause) const {
  const std::string location = Location();
  problems_->found_.emplace(line_,
                            absl::StrCat(location, location.empty() ? "" : ": ", key, ": ", cause));
}

void Place::Refuse(absl::string_view key, absl::string_view cause) const {
  if (problems_->settled_.contains({node_, ""})) return;
  if (!problems_->settled_.emplace(node_, key).second) return;
  At(key).Report(key, cause);
}

void Place::RefuseValue(absl::string_view key, absl::string_view cause) const {
  if (node_->kind != Yaml::Kind::kMap) Settle("");
  Report(OneLine(key, 60), cause);
}

bool Place::Flawed() const {
  const auto first = problems_->settled_.lower_bound({node_, ""});
  return first != problems_->settled_.end() && first->first == node_;
}

void Place::Settle(absl::string_view key) const { problems_->settled_.emplace(node_, key); }

}  // namespace mgmt::config
