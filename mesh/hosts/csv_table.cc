#include "csv_table.h"

#include <csv.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "header.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr char kSeparators[] = {',', ';', '\t'};
constexpr size_t kNowhere = std::string_view::npos;

size_t CountCells(std::string_view line, char separator) {
  size_t cells = 1;
  for (size_t at = FindUnquoted(line, separator, 0); at != kNowhere;
       at = FindUnquoted(line, separator, at + 1))
    ++cells;
  return cells;
}

// A spreadsheet writes a cell for each column, and does not quote the # of "Serial #" or "#N/A". So
// in such a line a # is text, unless it is in the last cell.
size_t StartOfComment(std::string_view line, char separator, bool is_from_a_spreadsheet) {
  const size_t last_separator = is_from_a_spreadsheet ? line.rfind(separator) : 0;
  size_t at = FindUnquoted(line, '#', 0);
  while (at < last_separator) at = FindUnquoted(line, '#', at + 1);
  return std::min(at, line.size());
}

// The commas of a comment may make up the count, as in "n1,leaf0 # new, untested".
bool IsFromASpreadsheet(std::string_view row, char separator, size_t columns) {
  if (CountCells(row, separator) != columns) return false;
  const size_t at = row.find(" #");
  if (at == kNowhere) return true;
  const std::string_view rest = row.substr(at);
  const std::string spaced = {separator, ' '};
  const size_t next = std::min(rest.find(separator), rest.size());
  const bool is_like_a_sentence =
      rest.starts_with(" # ") ||
      (rest.substr(next).starts_with(spaced) && row.substr(0, at).find(spaced) == kNowhere);
  return !is_like_a_sentence || std::ranges::any_of(SplitAt(rest, {&separator, 1}), IsAddress);
}

std::string WithoutCommentOfHeader(const Source& source, size_t header, char separator) {
  const std::string text = HeaderText(source.lines[header]);
  const size_t cells = CountCells(text, separator);
  const bool fits_next_line =
      header + 1 < source.lines.size() &&
      CountCells(WithoutComment(source.lines[header + 1]), separator) == cells;
  return text.substr(0,
                     StartOfComment(text, separator,
                                    fits_next_line || IsFromASpreadsheet(text, separator, cells)));
}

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

void OnCell(void* bytes, size_t size, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  Words& cells = rows.current.cells;
  std::string cell(static_cast<const char*>(bytes), size);
  // Two stray quotes, such as ditto marks, make one cell of all that is between them.
  if (cell.find('\n') != std::string::npos &&
      std::ranges::count(cell, rows.separator) >= std::max<ptrdiff_t>(std::ssize(cells), 1))
    rows.has_row_in_a_cell = true;
  std::ranges::replace(cell, '\n', ' ');
  const bool goes_on = rows.separator == ',' && !cells.empty() && cells.back().size() < kMaxCells &&
                       EndsInsideARange(cells.back());
  if (goes_on) {
    cells.back() += "," + WithSingleBlanks(cell);
  } else {
    cells.push_back(WithSingleBlanks(cell));
  }
}

void OnRow(int /*terminator*/, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  if (rows.has_row_in_a_cell) return;
  Row row = std::exchange(rows.current, {});
  if (!std::ranges::all_of(row.cells, &std::string::empty)) rows.finished.push_back(std::move(row));
}

absl::StatusOr<std::vector<Row>> RowsOf(const Source& source, size_t header, char separator) {
  csv_parser parser{};
  csv_init(&parser, CSV_REPALL_NL);
  csv_set_delim(&parser, static_cast<unsigned char>(separator));
  const std::string headings = WithoutCommentOfHeader(source, header, separator);
  const size_t columns = CountCells(headings, separator);
  CsvRows rows{.separator = separator};
  for (size_t i = header; i < source.lines.size() && !rows.has_row_in_a_cell; ++i) {
    std::string line = i == header ? headings : source.lines[i];
    const bool is_in_quotes = rows.current.number != 0;
    if (!is_in_quotes && i != header) {
      if (IsDecoration(line) || WithSingleBlanks(line).starts_with('#')) continue;
      const size_t comment =
          StartOfComment(line, separator, IsFromASpreadsheet(line, separator, columns));
      rows.current.comment = WithSingleBlanks(line.substr(comment));
      line.resize(comment);
    }
    if (!is_in_quotes) rows.current.number = i + 1;
    line += '\n';
    csv_parse(&parser, line.data(), line.size(), OnCell, OnRow, &rows);
  }
  const int error = csv_error(&parser);
  csv_free(&parser);
  const size_t number = rows.current.number;
  if (error != CSV_SUCCESS) return Mistake(source.path, number, csv_strerror(error));
  if (rows.has_row_in_a_cell)
    return Mistake(source.path, number,
                   "a cell opens a quote that takes in the next row; remove the quote, or write "
                   "the cell on one line");
  if (number != 0) return Mistake(source.path, number, "a cell opens a quote that is never closed");
  return std::move(rows.finished);
}

bool LinesUp(const Row& row, const Words& headings, char separator) {
  // Such a row has blanks between its cells, whatever the header has.
  if (HasSwitchSetting(row) || (CellsOf(row.cells[0]).size() > 1 && HasAddress(row.cells[0])))
    return false;
  for (size_t i = 1; i < row.cells.size(); ++i) {
    // Tabs that only pad cells to a width leave some under no heading.
    const bool has_heading = i < headings.size() && (separator != '\t' || !headings[i].empty());
    if (!row.cells[i].empty() && !has_heading) return false;
  }
  return true;
}

}  // namespace

absl::StatusOr<std::optional<Grid>> ReadCsvTable(const Source& source, size_t header) {
  const auto columns_with = [&](char separator) {
    return CountCells(WithoutCommentOfHeader(source, header, separator), separator);
  };
  const char separator = std::ranges::max(kSeparators, {}, columns_with);
  if (columns_with(separator) == 1) return std::nullopt;
  if (columns_with(separator) > kMaxCells)
    return Mistake(source.path, header + 1, "over the limit of 4,096 words on a line");
  std::vector<Row> rows;
  SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOf(source, header, separator));
  if (rows.size() < 2 || rows[1].cells.size() < 2) return std::nullopt;
  Grid grid{rows[0], {rows.begin() + 1, rows.end()}, separator};
  const auto lines_up = [&](const Row& row) { return LinesUp(row, grid.header.cells, separator); };
  if (!std::ranges::all_of(grid.rows, lines_up)) return std::nullopt;
  return grid;
}

}  // namespace simverbs::mesh::hosts
