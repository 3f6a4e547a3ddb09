#include "csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <string>
#include <utility>

#include "absl/strings/str_split.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/files.h"

namespace simverbs::mesh::hosts {
namespace {

struct CsvRows {
  std::vector<Row> finished{};
  Row current{};  // Its number is 0 between rows.
  char separator = ',';
  bool has_row_in_a_cell = false;
};

// The comma of an unquoted range such as n[1,3] does not end its cell.
bool EndsInsideARange(const std::string& cell) {
  const size_t last = cell.find_last_not_of("0123456789,-");
  return last != std::string::npos && cell[last] == '[';
}

// Whether the line has its addresses in the same columns as `cells`, the start of a row.
bool StartsLike(const Words& cells, std::string_view line, char separator) {
  const Words others = absl::StrSplit(std::string(line), separator);
  if (others.size() <= cells.size() || std::ranges::none_of(cells, IsAddress)) return false;
  for (size_t i = 0; i < cells.size(); ++i) {
    if (IsAddress(cells[i]) != IsAddress(WithSingleBlanks(others[i]))) return false;
  }
  return true;
}

// Two stray quotes, such as ditto marks, make one cell of all that is between them.
bool HoldsARow(std::string_view cell, const CsvRows& rows) {
  const size_t first_end = cell.find('\n');
  if (first_end == std::string_view::npos || rows.finished.empty()) return false;
  const std::string start =
      WithSingleBlanks(cell.substr(0, std::min(first_end, cell.find(rows.separator))));
  const auto separators = static_cast<size_t>(std::ranges::count(cell, rows.separator));
  const bool opens_with_lone_quote = start.empty();
  if (opens_with_lone_quote && separators + 1 >= rows.finished[0].cells.size()) return true;
  const std::string_view last_line = cell.substr(cell.rfind('\n') + 1);
  return StartsLike(rows.current.cells, last_line, rows.separator);
}

void OnCsvCell(void* bytes, size_t size, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  Words& cells = rows.current.cells;
  const std::string_view text(static_cast<const char*>(bytes), size);
  if (HoldsARow(text, rows)) rows.has_row_in_a_cell = true;
  std::string cell = WithSingleBlanks(text);
  std::ranges::replace(cell, '\n', ' ');
  const bool goes_on = rows.separator == ',' && !cells.empty() && cells.back().size() < kMaxCells &&
                       EndsInsideARange(cells.back());
  if (goes_on) {
    cells.back() += "," + cell;
  } else {
    cells.push_back(std::move(cell));
  }
}

void OnCsvRow(int /*terminator*/, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  Row row = std::exchange(rows.current, {});
  if (!std::ranges::all_of(row.cells, &std::string::empty)) rows.finished.push_back(std::move(row));
}

}  // namespace

absl::StatusOr<std::vector<Row>> RowsOfCsv(const Source& source, size_t first, char separator) {
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  CsvRows rows{.separator = separator};
  size_t row_start = 0;
  for (size_t i = first; i < source.lines.size() && !rows.has_row_in_a_cell; ++i) {
    const bool is_in_quotes = rows.current.number != 0;
    if (!is_in_quotes) rows.current.number = i + 1;
    row_start = rows.current.number;
    std::string line(is_in_quotes ? source.lines[i] : WithoutComment(source.lines[i]));
    line += '\n';
    csv_parse(&parser, line.data(), line.size(), OnCsvCell, OnCsvRow, &rows);
  }
  const int error = csv_error(&parser);
  csv_free(&parser);
  if (error != CSV_SUCCESS) return Mistake(source.path, rows.current.number, csv_strerror(error));
  if (rows.has_row_in_a_cell)
    return Mistake(source.path, row_start,
                   "a cell opens a quote that takes in the next row; remove the quote, or write "
                   "the cell on one line");
  if (rows.current.number != 0)
    return Mistake(source.path, rows.current.number, "a cell opens a quote that is never closed");
  return std::move(rows.finished);
}

}  // namespace simverbs::mesh::hosts
