// Reads Slurm's configuration files by Slurm's own rules.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "providers/slurm/overlay.h"

namespace mgmt::slurm {

// One Key=value, or a whole line that defines nodes, a node set or a partition.
struct Statement {
  // FILE:LINE.
  std::string where;
  // Keys are in lower case. Values have lost their quotes and escapes.
  std::string key;
  std::string value;
  std::map<std::string, std::string> attributes;
  // As a line that Slurm reads the same way.
  std::string text;

  // Whether it is such a line, and so does not replace an earlier one of its key.
  bool IsDefinition() const;
  // Empty when it is not set.
  std::string Attribute(const std::string& name) const;
  // An INVALID_ARGUMENT that names the file and line.
  absl::Status Error(absl::string_view problem) const;
};

// The site's slurm.conf with everything that it includes, except our own file.
struct SiteConf {
  std::string path;
  std::vector<Statement> statements;
  // How many statements come before the Include of our file. Unset when there is none.
  std::optional<size_t> include_at;

  // The statement that counts for this key, or null.
  const Statement* Last(absl::string_view key) const;
  std::string Value(absl::string_view key, absl::string_view otherwise = "") const;
  // The "nodename", "nodeset" or "partitionname" lines, with what they inherit from DEFAULT lines.
  std::vector<Statement> Definitions(absl::string_view key) const;
  // What such a line in our file inherits.
  Statement Defaults(absl::string_view key) const;
};

absl::StatusOr<SiteConf> ReadSiteConf(const std::string& path, const std::string& our_file,
                                      const Overlay& overlay = {});

// The statements of `content`, which includes nothing.
absl::StatusOr<std::vector<Statement>> ParseStatements(const std::string& name,
                                                       absl::string_view content);

// Any of Slurm's .conf files with its includes written out, and without comments.
absl::StatusOr<std::string> ReadFlattened(const std::string& path, const Overlay& overlay = {});

// A line made from its key, value and attributes, and not from its `text`.
std::string LineOf(const Statement& statement);

// Splits at the commas that are outside brackets.
std::vector<std::string> SplitList(absl::string_view list);

}  // namespace mgmt::slurm
