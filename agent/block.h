// Lines between two marks, in a file whose other lines are someone else's.
#pragma once

#include <optional>
#include <string>

#include "absl/strings/string_view.h"

namespace mgmt::agent {

// Each is a whole line, with its line break.
struct BlockMarks {
  std::string begin;
  std::string end;
};

// What is between the marks, if `text` has both.
std::optional<std::string> BlockOf(const std::string& text, const BlockMarks& marks);

// A new block goes last, or else `first`. No `lines` removes the block.
std::string WithBlock(std::string text, const BlockMarks& marks,
                      std::optional<absl::string_view> lines, bool first = false);

}  // namespace mgmt::agent
