#include "table.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "columns.h"
#include "csv_rows.h"
#include "header.h"
#include "headings.h"
#include "node_lines.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"
#include "table_comments.h"

namespace simverbs::mesh::hosts {
namespace {

bool HasCellWith(const Row& row, const std::string& text) {
  return std::ranges::any_of(row.cells, [&](const std::string& cell) {
    return Lower(cell).find(text) != std::string::npos;
  });
}

bool HasSetting(const Row& row) { return HasCellWith(row, "="); }
bool HasSwitchSetting(const Row& row) { return HasCellWith(row, "switch="); }

bool FitsCsvHeader(const Row& row, const Words& headings, char separator) {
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

// Nothing if the header and the rows are not parted by one separator.
absl::StatusOr<std::optional<Grid>> CsvGrid(const Source& source, size_t header, Nodes& nodes) {
  const std::optional<char> separator = SeparatorOf(HeaderText(source, header));
  if (!separator) return std::nullopt;
  std::vector<Row> rows;
  SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfCsv(source, header, *separator, nodes));
  if (rows.size() < 2 || rows[1].cells.size() < 2) return std::nullopt;
  Grid grid{rows[0], {rows.begin() + 1, rows.end()}};
  if (grid.header.cells.size() > kMaxCells)
    return Mistake(source.path, header + 1, "over the limit of 4,096 words on a line");
  const auto fits = [&](const Row& row) {
    return FitsCsvHeader(row, grid.header.cells, *separator);
  };
  if (!std::ranges::all_of(grid.rows, fits)) return std::nullopt;
  return grid;
}

// A spreadsheet may have a row such as ",BMC,,Rail 0," over "Host,MAC,IP,MAC,IP", each of whose
// cells spans the empty ones behind it. Says whether `line` is one, and has been put into the
// headings that would not tell by themselves whose addresses they are.
bool JoinUpperHeadings(const std::string& line, Words& headings) {
  const std::optional<char> separator = SeparatorOf(line);
  if (!separator || line.starts_with('#')) return false;
  const Words upper = SplitAt(line, {&*separator, 1});
  const auto names_a_network = [](const std::string& cell) {
    const Subject subject = ReadHeading(cell).subject;
    return subject == Subject::kRail || subject == Subject::kOther;
  };
  if (upper.size() > headings.size() || (upper.size() < headings.size() && !upper[0].empty()) ||
      std::none_of(upper.begin() + 1, upper.end(), names_a_network))
    return false;
  std::string over;
  for (size_t i = 1; i < headings.size(); ++i) {
    if (i < upper.size() && !upper[i].empty()) over = upper[i] + " ";
    if (ReadHeading(headings[i]).subject == Subject::kAddress) headings[i].insert(0, over);
  }
  return true;
}

// Nothing if the rows do not all have a word for each heading.
std::optional<Grid> WordGrid(const Source& source, size_t header, const std::vector<Row>& rows) {
  if (rows.empty() || std::ranges::any_of(rows, HasSetting)) return std::nullopt;
  const size_t width = rows[0].cells.size();
  const auto fits = [&](const Row& row) { return row.cells.size() == width; };
  const std::optional<Words> headings = HeadingsFor(HeaderText(source, header), width);
  if (!headings || !std::ranges::all_of(rows, fits)) return std::nullopt;
  return Grid{{header + 1, *headings}, rows};
}

// Whether the rows would be misread if they were taken as lines without a header.
bool NeedsItsHeader(const Words& header, const std::vector<Row>& rows) {
  std::vector<std::vector<uint64_t>> numbers;
  bool is_all_known = true;
  for (const std::string& word : header) {
    const Heading heading = ReadHeading(word);
    if (heading.subject == Subject::kOther) return true;
    if (heading.subject == Subject::kSwitch && !std::ranges::all_of(rows, HasSwitchSetting))
      return true;
    if (!heading.numbers.empty()) numbers.push_back(heading.numbers);
    if (!heading.is_all_known) is_all_known = false;
  }
  if (is_all_known) return !std::ranges::is_sorted(numbers);
  return std::ranges::any_of(rows, [](const Row& row) {
    return !HasSwitchSetting(row) && std::ranges::count_if(row.cells, IsPlainWord) > 1;
  });
}

// A header that is not one heading for each column may be a title, or a summary such as "Name IPs".
absl::Status ReadWithoutHeader(const Source& source, size_t header, const std::vector<Row>& rows,
                               const std::string& rails, Nodes& nodes) {
  if (!rows.empty() &&
      (!rails.empty() || NeedsItsHeader(UnquotedWords(HeaderText(source, header)), rows))) {
    const auto odd = std::ranges::find_if(
        rows, [&](const Row& row) { return row.cells.size() != rows[0].cells.size(); });
    const Row& row = odd != rows.end() ? *odd : rows[0];
    return Mistake(source.path, row.number,
                   "the line has " + Count(row.cells.size(), "word") +
                       Format(", which do not line up with the header on line %zu", header + 1) +
                       "; give each column a heading, and put commas between the cells");
  }
  nodes.Warn(header + 1, "the line is taken as a title, and left out");
  return ReadNodeLines(source, header + 1, nodes);
}

// Tables that were joined end to end repeat their header.
absl::Status DropRepeatedHeaders(Grid& grid, const std::string& path) {
  std::erase_if(grid.rows, [&](const Row& row) {
    return std::ranges::equal(row.cells, grid.header.cells, IsSameHeading);
  });
  const auto other = std::ranges::find_if(grid.rows, LooksLikeAHeader, &Row::cells);
  if (other == grid.rows.end()) return absl::OkStatus();
  return Mistake(path, other->number,
                 Format("this header differs from that on line %zu; ", grid.header.number) +
                     "give all the rows the same columns, under one header");
}

// The cells that a comment would have as a row.
Words CellsOfComment(std::string line, std::optional<char> separator, Nodes& nodes) {
  std::ranges::replace(line, '#', ' ');
  if (!separator) return CellsOf(line);
  const absl::StatusOr<std::vector<Row>> rows = RowsOfCsv({.lines = {line}}, 0, *separator, nodes);
  return rows.ok() && !rows->empty() ? rows->front().cells : Words();
}

// Under "Rack,Host,ib0", the line "#1,n0,10.0.0.1" may be a node in rack #1, or a node in rack 1
// that is commented out. Only another row of rack 1 settles that.
absl::Status CheckCommentedRows(const Source& source, const Grid& grid, const Columns& columns,
                                Nodes& nodes) {
  if (columns.name == 0 || std::ranges::count(columns.rails, 0) != 0) return absl::OkStatus();
  const std::optional<char> separator = SeparatorOf(HeaderText(source, grid.header.number - 1));
  const size_t rail = columns.rails.empty() ? *columns.name : columns.rails[0];
  const auto has_address = [&](const Words& cells) {
    return rail < cells.size() && HasAddress(cells[rail].substr(0, cells[rail].find(' ')));
  };
  const bool has_addresses = std::ranges::any_of(grid.rows, has_address, &Row::cells);
  std::set<size_t> row_numbers;
  std::set<std::string> first_cells;
  for (const Row& row : grid.rows) {
    row_numbers.insert(row.number);
    first_cells.insert(row.cells[0]);
  }
  for (size_t i = grid.header.number; i < source.lines.size(); ++i) {
    const std::string line(absl::StripLeadingAsciiWhitespace(source.lines[i]));
    if (!line.starts_with('#') || line.starts_with("# ") || line.starts_with("##")) continue;
    const Words cells = CellsOfComment(line, separator, nodes);
    if (row_numbers.contains(i + 1) || rail >= cells.size()) continue;
    if (cells[0].empty() || first_cells.contains(cells[0])) continue;
    if (has_addresses && !has_address(cells)) continue;
    const std::string doubt = Quote(Printable("#" + cells[0])) + " may be a cell under " +
                              Quote(Printable(grid.header.cells[0])) +
                              ", or the start of a comment; put the cell in quotes to test this "
                              "node, or a blank after the # to leave it out";
    // Between blanks, a sentence such as "#gateway is 10.0.0.254" has the shape of a row too.
    if (has_address(cells) && (separator || absl::ascii_isdigit(line[1])))
      return Mistake(source.path, i + 1, doubt);
    nodes.Warn(i + 1, "the line is left out, but " + doubt);
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CellAt(const Grid& grid, const Row& row, size_t column,
                                   const std::string& path) {
  std::string cell = column < row.cells.size() ? row.cells[column] : "";
  if (!cell.empty() && !cell.starts_with('#')) return cell;
  return Mistake(path, row.number,
                 Format("column %zu is ", column + 1) +
                     (cell.empty() ? "empty" : Quote(Printable(cell))) + ", under " +
                     Quote(Printable(grid.header.cells[column])) +
                     "; fill it in, or put '# ' before a line that is no node of the mesh");
}

absl::Status AddTableRow(const Grid& grid, const Row& row, const Columns& columns,
                         const std::string& path, Nodes& nodes) {
  Words words;
  Words switches;
  for (const size_t column : columns.rails) {
    std::string cell;
    SIMVERBS_ASSIGN_OR_RETURN(cell, CellAt(grid, row, column, path));
    // A cell may hold several addresses.
    for (const std::string& word : UnquotedWords(cell)) {
      if (word.find('=') == std::string::npos) words.push_back(word);
    }
  }
  if (columns.name) {
    std::string name;
    SIMVERBS_ASSIGN_OR_RETURN(name, CellAt(grid, row, *columns.name, path));
    words.insert(words.begin(), name);
  }
  if (words.empty()) return Mistake(path, row.number, "expected a node's name or address");
  for (const size_t column : columns.switches)
    SIMVERBS_ASSIGN_OR_RETURN(switches.emplace_back(), CellAt(grid, row, column, path));

  const bool is_like_etc_hosts =
      columns.name && columns.rails.size() == 1 && columns.rails[0] < *columns.name;
  std::vector<NodeWords> expanded;
  SIMVERBS_ASSIGN_OR_RETURN(expanded, nodes.Expand({words, switches}, row.number));
  for (const NodeWords& each : expanded) {
    HostsLine line{.number = row.number, .name = each.words[0], .switches = each.switches};
    line.rails.assign(each.words.begin() + (columns.name ? 1 : 0), each.words.end());
    if (line.rails.empty() && IsAddress(line.name)) line.rails = {line.name};
    SIMVERBS_RETURN_IF_ERROR(nodes.Add(line, row));
    if (is_like_etc_hosts && !IsAddress(line.name))
      SIMVERBS_RETURN_IF_ERROR(nodes.CheckNotAnotherInterface(line));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadTable(const Source& source, size_t header, const std::string& rails,
                       Nodes& nodes) {
  std::optional<Grid> grid;
  SIMVERBS_ASSIGN_OR_RETURN(grid, CsvGrid(source, header, nodes));
  if (grid) SIMVERBS_RETURN_IF_ERROR(DropRepeatedHeaders(*grid, source.path));
  // A spreadsheet does not quote "Leaf #A", and people seldom put a comment on every row.
  if (grid && std::ranges::all_of(grid->rows, &Row::may_be_cut_short)) nodes.DoubtComments();
  const bool has_two_rows =
      grid && header > 0 && JoinUpperHeadings(source.lines[header - 1], grid->header.cells);
  for (size_t i = 0; i < (has_two_rows ? header - 1 : header); ++i) {
    if (!CellsOf(source.lines[i]).empty() && !IsExcelSeparatorLine(source.lines[i]))
      nodes.Warn(i + 1, "the line is above the header, and left out");
  }
  if (!grid) {
    std::vector<Row> rows;
    SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfWords(source, header + 1));
    grid = WordGrid(source, header, rows);
    if (!grid) return ReadWithoutHeader(source, header, rows, rails, nodes);
    SIMVERBS_RETURN_IF_ERROR(DropRepeatedHeaders(*grid, source.path));
  }
  std::erase_if(grid->rows, [](const Row& row) { return IsStockLineOfEtcHosts(row.cells); });
  const absl::StatusOr<Columns> columns = ChooseColumns(*grid, rails);
  if (!columns.ok())
    return Mistake(source.path, header + 1, std::string(columns.status().message()));
  SIMVERBS_RETURN_IF_ERROR(CheckCommentedRows(source, *grid, *columns, nodes));
  // Only the addresses below it prove that a header is not the first node.
  if (columns->rails.empty() || std::ranges::none_of(grid->rows[0].cells, HasAddress))
    nodes.Warn(header + 1, "the line is taken as a header, and no node");
  for (const std::string& warning : columns->warnings) nodes.Warn(header + 1, warning);
  for (const Row& row : grid->rows)
    SIMVERBS_RETURN_IF_ERROR(AddTableRow(*grid, row, *columns, source.path, nodes));
  return absl::OkStatus();
}

}  // namespace simverbs::mesh::hosts
