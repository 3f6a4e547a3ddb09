#include "table_comments.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "headings.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr char kSeparators[] = {',', ';', '\t'};
// What a spreadsheet writes for a formula that fails.
constexpr std::string_view kErrorValues[] = {"#N/A",    "#REF!",  "#VALUE!", "#NAME?",
                                             "#DIV/0!", "#NULL!", "#NUM!",   "#ERROR!"};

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

// Whether the next separator is the comma of a sentence, as in "n0,leaf0 # new, untested". Unlike
// those between the row's cells it has a blank behind it, and no address follows.
bool StartsASentence(std::string_view line, size_t at, char separator) {
  const size_t before = line.rfind(separator, at);
  const size_t behind = line.find(separator, at);
  if (before == std::string_view::npos || behind == std::string_view::npos) return false;
  const std::string rest(line.substr(behind + 1, line.find('#', behind) - behind - 1));
  return line[before + 1] != ' ' && rest.starts_with(' ') && !HasAddress(rest);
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
      const bool is_among_cells =
          has_cells_behind && (is_header || !StartsASentence(line, at, separator));
      if (is_among_cells && (cells == columns || is_before_digit)) is_text = true;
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

}  // namespace simverbs::mesh::hosts
