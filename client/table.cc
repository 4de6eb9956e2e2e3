#include "client/table.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "client/connection.h"
#include "client/output.h"

namespace mgmt::client {
namespace {

// An IPv4 address fits.
constexpr size_t kNarrowestCut = 15;

struct ShownColumn {
  size_t index;
  size_t width;
  bool whole;
  bool blank;
};
using ShownColumns = std::vector<ShownColumn>;

// Byte for byte, so that a cell's size is its width.
void AppendPrintable(absl::string_view cell, std::string& text) {
  const size_t start = text.size();
  text.append(cell.data(), cell.size());
  char* const end = text.data() + text.size();
  for (char* letter = text.data() + start; letter != end; ++letter) {
    if (!absl::ascii_isprint(*letter)) *letter = absl::ascii_isspace(*letter) ? ' ' : '?';
  }
}

ShownColumns Measure(const Grid& grid, const TableLook& look) {
  ShownColumns columns;
  for (size_t i = 0; i < grid.heading.size(); ++i) {
    columns.push_back({.index = i,
                       .width = std::max<size_t>(look.heading ? grid.heading[i].size() : 0, 1),
                       .whole = grid.heading[i] == look.whole,
                       .blank = true});
  }
  for (size_t row = 0, rows = grid.rows(); row < rows; ++row) {
    for (ShownColumn& column : columns) {
      const absl::string_view cell = grid.at(row, column.index);
      column.width = std::max(column.width, cell.size());
      column.blank = column.blank && (cell.empty() || cell == "None");
    }
  }
  return columns;
}

size_t WidthWhenCut(const ShownColumns& columns, size_t limit, bool boxed) {
  size_t total = boxed ? 3 * columns.size() + 1 : 2 * columns.size() - 2;
  for (const ShownColumn& column : columns) {
    total += column.whole ? column.width : std::min(column.width, limit);
  }
  return total;
}

// Returns the headings of the columns that it leaves out.
std::string Fit(const Grid& grid, const TableLook& look, ShownColumns& columns) {
  const auto fits = [&](size_t limit) {
    return WidthWhenCut(columns, limit, look.style != TableLook::Style::kNone) <= look.width;
  };
  std::map<size_t, absl::string_view> left_out;
  for (const bool only_blank : {true, false}) {
    for (size_t i = columns.size(); i-- > 0 && columns.size() > 1;) {
      if (fits(only_blank ? SIZE_MAX : kNarrowestCut)) break;
      if (columns[i].whole || (only_blank && !columns[i].blank)) continue;
      left_out[columns[i].index] = grid.heading[columns[i].index];
      columns.erase(columns.begin() + i);
    }
  }
  size_t limit = std::max(look.width, kNarrowestCut);
  while (limit > kNarrowestCut && !fits(limit)) --limit;
  for (ShownColumn& column : columns) {
    if (!column.whole) column.width = std::min(column.width, limit);
  }
  return absl::StrJoin(left_out, ", ", [](std::string* out, const auto& column) {
    absl::StrAppend(out, column.second);
  });
}

void AppendCell(absl::string_view cell, size_t width, std::string& text) {
  if (cell.size() <= width) {
    AppendPrintable(cell, text);
    text.append(width - cell.size(), ' ');
  } else if (absl::StartsWith(cell, "ocid1.")) {
    // OCIDs differ at their ends.
    text += "…";
    AppendPrintable(cell.substr(cell.size() - width + 1), text);
  } else {
    AppendPrintable(cell.substr(0, width - 1), text);
    text += "…";
  }
}

void AppendRow(const absl::string_view* cells, const ShownColumns& columns, bool boxed, Color color,
               std::string& text) {
  constexpr const char* kCodes[] = {"", "\033[32m", "\033[33m", "\033[31m"};
  text += kCodes[static_cast<size_t>(color)];
  for (const ShownColumn& column : columns) {
    const absl::string_view cell = cells[column.index];
    if (boxed) text += "│ ";
    AppendCell(cell.empty() && !boxed ? "-" : cell, column.width, text);
    text.append(boxed ? 1 : 2, ' ');
  }
  if (boxed) text += "│";
  text.erase(text.find_last_not_of(' ') + 1);
  text += color == Color::kPlain ? "\n" : "\033[0m\n";
}

std::string Rule(const ShownColumns& columns, const char* left, const char* middle,
                 const char* right) {
  std::string line;
  for (const ShownColumn& column : columns) {
    line += line.empty() ? left : middle;
    for (size_t i = 0; i < column.width + 2; ++i) line += "─";
  }
  return line + right + "\n";
}

void AppendCsvRow(const absl::string_view* cells, size_t count, std::string& text) {
  for (size_t i = 0; i < count; ++i) {
    absl::string_view cell = absl::StripAsciiWhitespace(cells[i]);
    text += i == 0 ? "\"" : ",\"";
    if (!cell.empty() && absl::StrContains("=+-@", cell.front())) text += '\'';
    for (size_t quote = cell.find('"'); quote != cell.npos; quote = cell.find('"')) {
      AppendPrintable(cell.substr(0, quote), text);
      text += "\"\"";
      cell.remove_prefix(quote + 1);
    }
    AppendPrintable(cell, text);
    text += '"';
  }
  text += '\n';
}

}  // namespace

Grid GridOf(const std::vector<std::vector<std::string>>& rows) {
  if (rows.empty()) return {};
  Grid grid{.heading = {rows.front().begin(), rows.front().end()}};
  for (size_t row = 1; row < rows.size(); ++row) {
    grid.cells.insert(grid.cells.end(), rows[row].begin(), rows[row].end());
    grid.cells.resize(row * grid.heading.size());
  }
  return grid;
}

void PrintIfLarge(std::string& text) {
  if (text.size() < 1 << 16) return;
  std::cout << text;
  text.clear();
}

void PrintGrid(const Grid& grid, const TableLook& look) {
  if (grid.heading.empty() || (!look.heading && grid.cells.empty())) return;
  ShownColumns columns = Measure(grid, look);
  const std::string left_out = look.width > 0 ? Fit(grid, look, columns) : "";
  const bool boxed = look.style != TableLook::Style::kNone;
  const std::string between = boxed ? Rule(columns, "├", "┼", "┤") : "";
  std::string text = boxed ? Rule(columns, "┌", "┬", "┐") : "";
  if (look.heading) AppendRow(grid.heading.data(), columns, boxed, Color::kPlain, text);
  for (size_t row = 0, rows = grid.rows(); row < rows; ++row) {
    if (row == 0 ? look.heading : look.style == TableLook::Style::kLines) text += between;
    AppendRow(&grid.cells[row * grid.heading.size()], columns, boxed,
              row < look.colors.size() ? look.colors[row] : Color::kPlain, text);
    PrintIfLarge(text);
  }
  if (boxed) text += Rule(columns, "└", "┴", "┘");
  std::cout << text << std::flush;
  if (!left_out.empty()) PrintError("no room for " + left_out);
}

void PrintRecords(const Grid& grid, TableLook::Style style) {
  for (size_t row = 0; row < grid.rows(); ++row) {
    Grid record{.heading = {"field", "value"}};
    for (size_t column = 0; column < grid.heading.size(); ++column) {
      record.cells.insert(record.cells.end(), {grid.heading[column], grid.at(row, column)});
    }
    if (row > 0) std::cout << '\n';
    PrintGrid(record, {.style = style, .heading = false});
  }
}

void PrintCsv(const Grid& grid, bool heading) {
  std::string text;
  const size_t count = grid.heading.size();
  if (heading && count > 0) AppendCsvRow(grid.heading.data(), count, text);
  for (size_t row = 0, rows = grid.rows(); row < rows; ++row) {
    AppendCsvRow(&grid.cells[row * count], count, text);
    PrintIfLarge(text);
  }
  std::cout << text;
}

Screen ScreenOfOutput() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0) return {};
  uint32_t columns = 0;
  const bool set = absl::SimpleAtoi(EnvironmentValue("COLUMNS"), &columns) && columns <= 100'000;
  return {.width = set ? columns : size.ws_col, .height = size.ws_row};
}

}  // namespace mgmt::client
