// Saying where in a file something is wrong.
#pragma once

#include <set>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "daemon/config/yaml.h"

namespace mgmt::config {

// What is wrong with one file.
class Problems {
 public:
  explicit Problems(std::string file_name) : file_name_(std::move(file_name)) {}

  // INVALID_ARGUMENT with the first few problems, one a line and in the file's order, or OK.
  absl::Status ToStatus() const;

 private:
  friend class Place;

  std::string file_name_;
  std::set<std::pair<int, std::string>> found_;
  // Keys of maps that have had their say, so that one mistake gives one message.
  std::set<std::pair<const Yaml*, std::string>> settled_;
};

// A value in the file, usually a map. The tree and the problems must outlive it.
class Place {
 public:
  Place(const Yaml::Entry& entry, Problems& problems)
      : node_(entry.value.get()), line_(entry.line), label_(node_->label), problems_(&problems) {}

  // The value of a key. For a key that is left out, an empty place at this one's line.
  Place At(absl::string_view key) const;
  // An item of this list or map. A text is a list of itself, and so is what a check has filled in.
  Place Item(int index) const;
  Place Within(const Yaml::Entry& entry) const;

  // Whether the key is there with a value that is not empty.
  bool Has(absl::string_view key) const;
  const Yaml& node() const { return *node_; }
  int line() const { return line_; }
  // "file:line", of the key or else of this map. Without a line, the label.
  std::string Locate(absl::string_view key) const;
  // How a message about another place refers to this one: "line 4", or the label.
  std::string Mention() const;

  // Reports a key of this map, unless that key or this whole value was reported before.
  void Refuse(absl::string_view key, absl::string_view cause) const;
  // Reports this value, which stands under `key`.
  void RefuseValue(absl::string_view key, absl::string_view cause) const;
  // Whether a key of this map was reported or settled.
  bool Flawed() const;
  // Keeps later checks silent about a key.
  void Settle(absl::string_view key) const;

 private:
  std::string Location() const;
  void Report(absl::string_view key, absl::string_view cause) const;

  const Yaml* node_;
  int line_;
  absl::string_view label_;
  Problems* problems_;
};

}  // namespace mgmt::config
