#include "table_comments.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "headings.h"
#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr char kSeparators[] = {',', ';', '\t'};
// What a spreadsheet writes for a formula that fails.
constexpr std::string_view kErrorValues[] = {"#N/A",    "#REF!",  "#VALUE!", "#NAME?",
                                             "#DIV/0!", "#NULL!", "#NUM!",   "#ERROR!"};

// The place of the next of those characters that is outside quotes.
size_t FindUnquoted(std::string_view line, char wanted, size_t from) {
  for (size_t at = from; at < line.size(); ++at) {
    if (line[at] == wanted) return at;
    const size_t closing = line[at] == '"' ? line.find('"', at + 1) : std::string_view::npos;
    if (closing != std::string_view::npos) at = closing;
  }
  return std::string_view::npos;
}

// Whether the # at that place of a header is as in "NIC #1", and not as in "Switch #2 is new".
bool IsInAHeading(std::string_view line, size_t at) {
  const size_t previous = line.substr(0, at).rfind('#');
  const size_t start = previous != std::string_view::npos ? previous + 1 : 0;
  const Words before = CellsOf(line.substr(start, at - start));
  if (before.empty()) return false;
  const Heading heading = ReadHeading(before.back());
  if (heading.subject == Subject::kUnknown || !heading.numbers.empty()) return false;
  const bool is_one_of_several = start != 0 || line.find('#', at + 1) != std::string_view::npos;
  return is_one_of_several || ReadHeading(std::string(line.substr(at))).is_all_known;
}

// The end of the line from the blanks and the # that follow `cell`. Empty if no # follows it.
std::string CommentBehind(std::string_view line, const std::string& cell) {
  for (size_t at = FindUnquoted(line, '#', 0); at != std::string_view::npos;
       at = FindUnquoted(line, '#', at + 1)) {
    const std::string_view before = line.substr(0, line.substr(0, at).find_last_not_of(' ') + 1);
    if (before.ends_with(cell))
      return std::string(
          line.substr(before.size(), line.find_last_not_of(" \t,;") + 1 - before.size()));
  }
  return "";
}

// A # with one letter, or with a number that is too short for a ticket or a serial number.
bool IsLabel(const std::string& comment) {
  const std::string label = comment.substr(comment.find('#') + 1);
  if (label.size() == 1 && absl::ascii_isalpha(label[0])) return true;
  return label.size() <= 3 && ParseInteger(label);
}

}  // namespace

std::optional<char> SeparatorOf(std::string_view line) {
  const char separator =
      std::ranges::max(kSeparators, {}, [&](char each) { return std::ranges::count(line, each); });
  if (line.find(separator) == std::string_view::npos) return std::nullopt;
  return separator;
}

size_t CountCells(std::string_view line, char separator) {
  size_t cells = 1;
  for (size_t at = FindUnquoted(line, separator, 0); at != std::string_view::npos;
       at = FindUnquoted(line, separator, at + 1))
    ++cells;
  return cells;
}

std::string_view WithoutTableComment(std::string_view line, LineKind kind, char separator,
                                     std::optional<size_t> columns) {
  const size_t cells = CountCells(line, separator);
  const size_t first_character = line.find_first_not_of(" \t");
  const bool is_header = kind == LineKind::kHeader;
  size_t column = 0;
  size_t counted_up_to = 0;
  for (size_t at = FindUnquoted(line, '#', 0); at != std::string_view::npos;
       at = FindUnquoted(line, '#', at + 1)) {
    column += CountCells(line.substr(counted_up_to, at - counted_up_to), separator) - 1;
    counted_up_to = at;
    const std::string_view rest = line.substr(at, line.find(separator, at) - at);  // Of the cell.
    const bool has_cells_behind = column + 1 < cells;
    const bool opens_cell = at == first_character || line[at - 1] == separator;
    bool is_text = opens_cell && std::ranges::count(kErrorValues, rest) != 0;
    if (is_header && rest == "#" && has_cells_behind) is_text = true;
    if (at != first_character) {
      const bool is_before_digit = rest.size() > 1 && absl::ascii_isdigit(rest[1]);
      if (opens_cell && separator != '\t') is_text = true;
      if (has_cells_behind && (cells == columns || is_before_digit)) is_text = true;
      if (is_header && is_before_digit && IsInAHeading(line, at)) is_text = true;
      if (columns && cells > *columns && column + 1 >= *columns) is_text = false;
    }
    if (!is_text) return line.substr(0, at);
  }
  return line;
}

std::string HeaderText(const Source& source, size_t index) {
  const std::string& line = source.lines[index];
  const char separator = SeparatorOf(line).value_or(',');
  // In "#,Host,ib0" the # heads a column only if the row below has a cell for it.
  if (line.starts_with('#') && index + 1 < source.lines.size() &&
      CountCells(source.lines[index + 1], separator) + 1 == CountCells(line, separator))
    return "";
  std::string text(WithoutTableComment(line, LineKind::kHeader, separator, std::nullopt));
  std::ranges::replace(text, '#', ' ');
  return text;
}

absl::Status CheckCommentedRows(const Source& source, const Row& header,
                                const std::vector<Row>& rows) {
  const char separator = SeparatorOf(source.lines[header.number - 1]).value_or(' ');
  std::set<size_t> row_numbers;
  std::set<std::string> first_cells;
  size_t fewest_cells = header.cells.size();
  for (const Row& row : rows) {
    row_numbers.insert(row.number);
    first_cells.insert(row.cells[0]);
    fewest_cells = std::min(fewest_cells, row.cells.size());
  }
  for (size_t i = header.number; i < source.lines.size(); ++i) {
    const std::string line(absl::StripLeadingAsciiWhitespace(source.lines[i]));
    const std::string cell = line.substr(0, line.find(separator));
    if (cell.size() < 2 || cell[0] != '#' || cell[1] == ' ') continue;
    if (row_numbers.contains(i + 1) || first_cells.contains(cell.substr(1))) continue;
    if (CountCells(line, separator) < fewest_cells && !HasAddress(line.substr(cell.size())))
      continue;
    return Mistake(source.path, i + 1,
                   Quote(Printable(cell)) + " may be a cell under " +
                       Quote(Printable(header.cells[0])) +
                       ", or the start of a comment; put the cell in quotes to test this node, or "
                       "a blank after the # to leave it out");
  }
  return absl::OkStatus();
}

void RestoreLabels(const Source& source, size_t column, std::vector<Row>& rows, Nodes& nodes) {
  std::map<std::string, std::vector<Row*>> rows_by_cell;
  for (Row& row : rows) {
    if (column + 1 == row.cells.size() && !row.cells[column].empty())
      rows_by_cell[row.cells[column]].push_back(&row);
  }
  for (const auto& [cell, alike] : rows_by_cell) {
    Words comments;
    for (const Row* row : alike)
      comments.push_back(CommentBehind(source.lines[row->number - 1], cell));
    // The cell is a whole name if some row has it alone, or if the comments tell no rows apart.
    const std::set<std::string> different(comments.begin(), comments.end());
    if (different.contains("") || different.size() == 1) continue;
    const bool has_number = absl::ascii_isdigit(cell.back());
    const bool are_labels = std::ranges::all_of(comments, IsLabel);
    const std::string whole = Quote(Printable(cell + comments[0]));
    if (are_labels && !has_number) {
      nodes.Warn(alike[0]->number,
                 whole + " is taken as one name; a comment needs a blank after its #");
      for (size_t i = 0; i < alike.size(); ++i) alike[i]->cells[column] += comments[i];
    } else if (are_labels || !has_number) {
      nodes.Warn(alike[0]->number, whole + " is taken as " + Quote(Printable(cell)) +
                                       " and a comment; if it is one name, put it in quotes");
    }
  }
}

}  // namespace simverbs::mesh::hosts
