#include "csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <map>
#include <span>
#include <string>
#include <utility>

#include "header.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "table_comments.h"

namespace simverbs::mesh::hosts {
namespace {

struct CsvRows {
  std::vector<Row> finished{};
  Row current{};  // Its number is 0 between rows.
  char separator = ',';
};

// The comma of an unquoted range such as n[1,3] does not end its cell.
bool EndsInsideARange(const std::string& cell) {
  const size_t last = cell.find_last_not_of("0123456789,-");
  return last != std::string::npos && cell[last] == '[';
}

// What the lines of one row would be without their quotes. Two stray quotes, such as ditto marks,
// make one cell of all that is between them.
enum class Lines { kOneRow, kPerhapsRows, kRows };

Lines JudgeLines(std::span<const std::string> lines, char separator, size_t columns) {
  size_t with_cells = 0;
  size_t with_all_columns = 0;
  std::map<size_t, size_t> addresses_by_column;
  for (const std::string& line : lines) {
    const Words cells = SplitAt(line, {&separator, 1});
    if (cells.size() == columns) ++with_all_columns;
    if (std::ssize(cells) - std::ranges::count(cells, "") < 2) continue;
    ++with_cells;
    for (size_t column = 0; column < cells.size(); ++column) {
      if (IsAddress(cells[column]) && ++addresses_by_column[column] == 2) return Lines::kRows;
    }
  }
  if (with_all_columns >= 2) return Lines::kRows;
  if (with_cells < 2) return Lines::kOneRow;
  return addresses_by_column.empty() ? Lines::kRows : Lines::kPerhapsRows;
}

size_t CellsOfFirstRow(const Source& source, size_t header, char separator) {
  for (size_t i = header + 1; i < source.lines.size(); ++i) {
    if (!UnquotedWords(HeaderText(source, i)).empty())
      return CountCells(source.lines[i], separator);
  }
  return 0;
}

void OnCsvCell(void* bytes, size_t size, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  Words& cells = rows.current.cells;
  const std::string_view text(static_cast<const char*>(bytes), size);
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

absl::StatusOr<std::vector<Row>> RowsOfCsv(const Source& source, size_t first, char separator,
                                           Nodes& nodes) {
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  // The header is measured by the first row, and the rows by the header.
  const std::string_view header = WithoutTableComment(
      source.lines[first], LineKind::kHeader, separator, CellsOfFirstRow(source, first, separator));
  const size_t columns = CountCells(header, separator);
  CsvRows rows{.separator = separator};
  std::vector<std::pair<size_t, size_t>> long_rows;  // The numbers of their first and last lines.
  for (size_t i = first; i < source.lines.size(); ++i) {
    const bool is_in_quotes = rows.current.number != 0;
    if (!is_in_quotes && IsUnderline(source.lines[i])) continue;
    if (!is_in_quotes) rows.current.number = i + 1;
    const size_t row_start = rows.current.number;
    std::string line(i == first ? header : source.lines[i]);
    if (i != first && !is_in_quotes) {
      const size_t end = WithoutTableComment(line, LineKind::kRow, separator, columns).size();
      rows.current.comment = WithSingleBlanks(line.substr(end));
      line.resize(end);
    }
    line += '\n';
    csv_parse(&parser, line.data(), line.size(), OnCsvCell, OnCsvRow, &rows);
    if (is_in_quotes && rows.current.number == 0) long_rows.emplace_back(row_start, i + 1);
  }
  const int error = csv_error(&parser);
  csv_free(&parser);
  if (error != CSV_SUCCESS) return Mistake(source.path, rows.current.number, csv_strerror(error));
  bool has_warned = false;
  for (const auto& [start, end] : long_rows) {
    const Lines lines =
        JudgeLines(std::span(source.lines).subspan(start - 1, end - start + 1), separator, columns);
    if (lines == Lines::kRows)
      return Mistake(source.path, start,
                     "a cell opens a quote that takes in the next row; remove the quote, or write "
                     "the cell on one line");
    if (lines == Lines::kPerhapsRows && !std::exchange(has_warned, true))
      nodes.Warn(start,
                 Format("a cell in quotes runs on to line %zu, so those lines are one row", end));
  }
  if (rows.current.number != 0)
    return Mistake(source.path, rows.current.number, "a cell opens a quote that is never closed");
  return std::move(rows.finished);
}

}  // namespace simverbs::mesh::hosts
