// Rows of cells as tables and as CSV, fast enough for a million cells. Cells may hold any byte:
// what is not printable ASCII is replaced.
#pragma once

#include <string>
#include <vector>

#include "absl/strings/string_view.h"

namespace mgmt::client {

// It owns no text.
struct Grid {
  std::vector<absl::string_view> heading;
  // Row after row.
  std::vector<absl::string_view> cells;

  size_t rows() const { return heading.empty() ? 0 : cells.size() / heading.size(); }
  absl::string_view at(size_t row, size_t column) const {
    return cells[row * heading.size() + column];
  }
};

// The first row is the heading. A shorter row is filled with empty cells.
Grid GridOf(const std::vector<std::vector<std::string>>& rows);

enum class Color { kPlain, kGreen, kYellow, kRed };

struct TableLook {
  // kLines is a box with a line between all rows. kNone shows an empty cell as "-".
  enum class Style { kNone, kBox, kLines };
  Style style = Style::kNone;
  bool heading = true;
  // Zero cuts nothing. Otherwise empty columns are left out, then long cells are cut, and then the
  // last columns are left out, until the table fits. Standard error names what is left out.
  size_t width = 0;
  // The heading of a column that is neither cut nor left out.
  absl::string_view whole;
  // Of each row, or none.
  std::vector<Color> colors;
};

void PrintGrid(const Grid& grid, const TableLook& look);

// For each row, a table of its fields and values. Nothing is cut.
void PrintRecords(const Grid& grid, TableLook::Style style);

// Every cell is quoted. One that a spreadsheet would take for a formula begins with an apostrophe.
void PrintCsv(const Grid& grid, bool heading = true);

// Prints and empties `text` once that is worth a call, so that no output is held whole.
void PrintIfLarge(std::string& text);

struct Screen {
  size_t width = 0;
  size_t height = 0;
};
// Zeros unless standard output is a terminal. $COLUMNS overrides the width of one.
Screen ScreenOfOutput();

}  // namespace mgmt::client
