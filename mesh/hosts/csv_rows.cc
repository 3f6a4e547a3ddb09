#include "csv_rows.h"

#include <csv.h>

#include <algorithm>
#include <string>
#include <utility>

#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/files.h"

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

void OnCsvCell(void* bytes, size_t size, void* data) {
  CsvRows& rows = *static_cast<CsvRows*>(data);
  Words& cells = rows.current.cells;
  std::string cell = WithSingleBlanks({static_cast<const char*>(bytes), size});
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
  for (size_t i = first; i < source.lines.size(); ++i) {
    const bool is_in_quotes = rows.current.number != 0;
    if (!is_in_quotes) rows.current.number = i + 1;
    std::string line(is_in_quotes ? source.lines[i] : WithoutComment(source.lines[i]));
    line += '\n';
    csv_parse(&parser, line.data(), line.size(), OnCsvCell, OnCsvRow, &rows);
  }
  const int error = csv_error(&parser);
  csv_free(&parser);
  if (error != CSV_SUCCESS) return Mistake(source.path, rows.current.number, csv_strerror(error));
  if (rows.current.number != 0)
    return Mistake(source.path, rows.current.number, "a cell opens a quote that is never closed");
  return std::move(rows.finished);
}

}  // namespace simverbs::mesh::hosts
