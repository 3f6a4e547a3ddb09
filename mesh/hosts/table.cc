#include "table.h"

#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "columns.h"
#include "csv_table.h"
#include "header.h"
#include "headings.h"
#include "node_lines.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"
#include "word_table.h"

namespace simverbs::mesh::hosts {
namespace {

// For a header that does not have one heading for each column. It may also be a title.
absl::Status ReadWithoutHeader(const Source& source, size_t header, std::vector<Row> rows,
                               const std::string& rails, Nodes& nodes) {
  if (rows.empty() || (rails.empty() && MakePlainLines(HeaderText(source.lines[header]), rows))) {
    nodes.Warn(header + 1,
               "the line does not have a heading for each column, so the lines below it are read "
               "as a name, rails and switches");
    return ReadNodeLines(source, rows, nodes);
  }
  const auto odd = std::ranges::find_if(
      rows, [&](const Row& row) { return row.cells.size() != rows[0].cells.size(); });
  const Row& row = odd != rows.end() ? *odd : rows[0];
  return Mistake(source.path, row.number,
                 "the line has " + Count(row.cells.size(), "word") +
                     Format(", which do not line up with the header on line %zu", header + 1) +
                     "; give each column a heading, put commas between the cells, and put quotes "
                     "round a cell with a #");
}

// Tables that were joined end to end repeat their header.
absl::Status DropRepeatedHeaders(Grid& grid, const std::string& path) {
  std::erase_if(grid.rows, [&](const Row& row) {
    return std::ranges::equal(row.cells, grid.header.cells, IsSameHeading);
  });
  const auto other = std::ranges::find_if(grid.rows, IsAClearHeader, &Row::cells);
  if (other == grid.rows.end()) return absl::OkStatus();
  return Mistake(path, other->number,
                 Format("this header differs from that on line %zu; ", grid.header.number) +
                     "give all the rows the same columns, under one header");
}

// In ",BMC,Rail 0" above "Host,IP,IP", only the upper row tells whose addresses are below.
absl::Status CheckOneRowOfHeadings(const Source& source, const Grid& grid, const Columns& columns) {
  const size_t above = grid.header.number - 1;
  if (above == 0 || WithSubject(columns.rails, Subject::kAddress).empty()) return absl::OkStatus();
  const Words upper = SplitAt(WithoutComment(source.lines[above - 1]), {&grid.separator, 1});
  const bool names_a_network = std::any_of(upper.begin() + 1, upper.end(), [](const auto& cell) {
    const Subject subject = ReadHeading(cell).subject;
    return subject == Subject::kRail || subject == Subject::kOther;
  });
  if (!names_a_network) return absl::OkStatus();
  return Mistake(source.path, above,
                 "the header seems to have two rows; give each column one heading, such as "
                 "'Rail 0 IP', or put '# ' before this line if it is a title");
}

// Under "Rack,Host,ib0", the line "#1,n0,10.0.0.1" may be a node in rack #1, or a node in rack 1
// that is commented out. Only another row of rack 1 settles that.
absl::Status CheckCommentedRows(const Source& source, const Grid& grid, const Columns& columns) {
  const Column& first = columns.name ? *columns.name : columns.rails[0];
  if (first.index == 0 || std::ranges::count(columns.rails, 0, &Column::index) != 0)
    return absl::OkStatus();
  const bool has_addresses = std::ranges::any_of(columns.rails, &Column::has_addresses);
  std::set<std::string> first_cells = {""};
  for (const Row& row : grid.rows) first_cells.insert(row.cells[0]);
  for (size_t i = grid.header.number; i < source.lines.size(); ++i) {
    const std::string& line = source.lines[i];
    if (!line.starts_with('#') || line.starts_with("# ") || line.starts_with("##")) continue;
    // Between blanks, a sentence such as "#gateway is 10.0.0.254" has the shape of a row too.
    if (grid.separator == ' ' && !HasDigit(line.substr(1, 1))) continue;
    const Words cells = SplitAt(line.substr(1), {&grid.separator, 1});
    if (cells.size() <= first.index || first_cells.contains(cells[0])) continue;
    if (has_addresses && std::ranges::none_of(cells, IsAddress)) continue;
    return Mistake(source.path, i + 1,
                   Quote(Printable("#" + cells[0])) + " may be a cell under " +
                       Quote(Printable(grid.header.cells[0])) +
                       ", or the start of a comment; put the cell in quotes to test this node, or "
                       "a blank after the # to leave it out");
  }
  return absl::OkStatus();
}

// A spreadsheet does not quote "Leaf #A" and "Leaf #B", which would both be the switch "Leaf".
// People seldom put a comment on every row.
absl::Status CheckSwitchesAreWhole(const Grid& grid, const Columns& columns,
                                   const std::string& path, Nodes& nodes) {
  const auto may_be_cut_short = [&](const Row& row) {
    return row.comment.size() > 1 && row.comment[1] != ' ' &&
           std::ranges::count(columns.switches, row.cells.size() - 1, &Column::index) != 0;
  };
  std::map<std::string, std::string> whole_names;
  for (const Row& row : grid.rows) {
    if (!may_be_cut_short(row)) continue;
    const std::string whole = Quote(Printable(absl::StrCat(row.cells.back(), " ", row.comment)));
    const std::string& first = whole_names.emplace(row.cells.back(), whole).first->second;
    if (first == whole) continue;
    const std::string doubt = absl::StrCat(
        first, " and ", whole, " are both read as ", Quote(Printable(row.cells.back())),
        "; put a name in quotes to keep its #, or a blank after the # of a comment");
    if (std::ranges::all_of(grid.rows, may_be_cut_short)) return Mistake(path, row.number, doubt);
    nodes.Warn(row.number, doubt);
    break;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> CellAt(const Row& row, const Column& column, const std::string& path) {
  std::string cell = column.index < row.cells.size() ? row.cells[column.index] : "";
  if (!cell.empty() && !cell.starts_with('#')) return cell;
  std::string what = cell.empty() ? "empty" : Quote(Printable(cell));
  if (column.index + 1 >= row.cells.size() && !row.comment.empty())
    what = "cut off by the comment " + Quote(Printable(row.comment));
  return Mistake(path, row.number,
                 Format("column %zu, under ", column.index + 1) + Listed({column}) + ", is " +
                     what + "; fill it in, or put '# ' before a line that is no node of the mesh");
}

absl::Status AddRow(const Row& row, const Columns& columns, const std::string& path, Nodes& nodes) {
  NodeWords all;
  if (columns.name)
    SIMVERBS_ASSIGN_OR_RETURN(all.words.emplace_back(), CellAt(row, *columns.name, path));
  for (const Column& column : columns.rails) {
    std::string cell;
    SIMVERBS_ASSIGN_OR_RETURN(cell, CellAt(row, column, path));
    // A cell may hold several addresses.
    for (const std::string& word : UnquotedWords(cell)) {
      if (!IsSetting(word)) all.words.push_back(word);
    }
  }
  if (all.words.empty()) return Mistake(path, row.number, "expected a node's name or address");
  for (const Column& column : columns.switches)
    SIMVERBS_ASSIGN_OR_RETURN(all.switches.emplace_back(), CellAt(row, column, path));

  const bool is_like_etc_hosts =
      columns.name && columns.rails.size() == 1 && columns.rails[0].index < columns.name->index;
  std::vector<NodeWords> expanded;
  SIMVERBS_ASSIGN_OR_RETURN(expanded, nodes.Expand(all, row.number));
  for (const NodeWords& each : expanded) {
    HostsLine line{.number = row.number, .name = each.words[0], .switches = each.switches};
    line.rails.assign(each.words.begin() + (columns.name ? 1 : 0), each.words.end());
    if (line.rails.empty() && IsAddress(line.name)) line.rails = {line.name};
    SIMVERBS_RETURN_IF_ERROR(nodes.Add(line));
    if (is_like_etc_hosts && !IsAddress(line.name)) nodes.NoteALineOfEtcHosts();
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadTable(const Source& source, size_t header, const std::string& rails,
                       Nodes& nodes) {
  for (size_t i = 0; i < header; ++i) {
    if (!CellsOf(source.lines[i]).empty() && !IsDecoration(source.lines[i]))
      nodes.Warn(i + 1, "the line is above the header, and left out");
  }
  std::optional<Grid> grid;
  SIMVERBS_ASSIGN_OR_RETURN(grid, ReadCsvTable(source, header));
  if (!grid) {
    std::vector<Row> rows;
    SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfWords(source, header + 1));
    const std::optional<Words> headings = HeadingsFor(HeaderText(source.lines[header]), rows);
    if (!headings) return ReadWithoutHeader(source, header, std::move(rows), rails, nodes);
    grid = Grid{{header + 1, *headings}, std::move(rows)};
  }
  SIMVERBS_RETURN_IF_ERROR(DropRepeatedHeaders(*grid, source.path));
  std::erase_if(grid->rows, [](const Row& row) { return IsStockLineOfEtcHosts(row.cells); });
  const absl::StatusOr<Columns> columns = ChooseColumns(*grid, rails);
  if (!columns.ok())
    return Mistake(source.path, header + 1, std::string(columns.status().message()));
  if (rails.empty()) SIMVERBS_RETURN_IF_ERROR(CheckOneRowOfHeadings(source, *grid, *columns));
  SIMVERBS_RETURN_IF_ERROR(CheckCommentedRows(source, *grid, *columns));
  SIMVERBS_RETURN_IF_ERROR(CheckSwitchesAreWhole(*grid, *columns, source.path, nodes));
  // Only the addresses below it prove that a header is not the first node.
  if (std::ranges::none_of(columns->rails, &Column::has_addresses))
    nodes.Warn(header + 1, "the line is taken as a header, and no node");
  for (const std::string& warning : columns->warnings) nodes.Warn(header + 1, warning);
  for (const Row& row : grid->rows)
    SIMVERBS_RETURN_IF_ERROR(AddRow(row, *columns, source.path, nodes));
  return absl::OkStatus();
}

}  // namespace simverbs::mesh::hosts
