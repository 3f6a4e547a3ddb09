#include "cells.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kLongestWordWithRanges = 4096;
constexpr size_t kLongestHostName = 255;

std::optional<uint64_t> Decimal(const std::string& text) {
  if (text.size() > 18 || text.find_first_not_of("0123456789") != std::string::npos)
    return std::nullopt;
  return ParseInteger(text);
}

// What is between two brackets: "01-04,09".
std::optional<Words> NumbersIn(const std::string& list) {
  Words numbers;
  for (const std::string& range : Words(absl::StrSplit(list, ','))) {
    const size_t dash = range.find('-');
    const std::string start = WithSingleBlanks(range.substr(0, dash));
    const std::optional<uint64_t> first = Decimal(start);
    const std::optional<uint64_t> last =
        dash == std::string::npos ? first : Decimal(WithSingleBlanks(range.substr(dash + 1)));
    if (!first || !last || *last < *first || *last - *first + numbers.size() >= kMaxNodes)
      return std::nullopt;
    for (uint64_t number = *first; number <= *last; ++number)
      numbers.push_back(absl::StrFormat("%0*u", static_cast<int>(start.size()), number));
  }
  return numbers;
}

// "10.0.[1-4].[7,9]" gives "10.0.1.7".
std::string FirstOfRanges(const std::string& word) {
  std::string first;
  bool is_in_brackets = false;
  bool is_past_first = false;
  for (const char letter : word) {
    if (letter == '[' || letter == ']') {
      is_in_brackets = letter == '[';
      is_past_first = false;
    } else if (is_in_brackets && (letter == '-' || letter == ',')) {
      is_past_first = true;
    } else if (!is_past_first) {
      first += letter;
    }
  }
  return first;
}

}  // namespace

absl::StatusOr<Source> ReadSource(const std::string& path, const std::string& what) {
  const TextFile content = ReadTextFile(path, kMaxFileBytes);
  if (content.error != 0) return ErrnoStatus(content.error, path + ": cannot read the " + what);
  if (content.text.size() > kMaxFileBytes)
    return Mistake(path, 0, "the " + what + " is over the limit of 8 MiB");
  Source source{path, LinesOf(content.text), content.text.size()};
  for (size_t i = 0; i < source.lines.size(); ++i) {
    if (IsBinary(WithoutComment(source.lines[i])))
      return Mistake(path, i + 1, "this is a binary file; save it as text or CSV, in UTF-8");
  }
  return source;
}

std::string At(const std::string& file, size_t line, const std::string& what) {
  return file + (line != 0 ? ":" + std::to_string(line) : "") + ": " + what;
}

bool IsDecoration(std::string_view line) {
  if (line.starts_with("sep=")) return true;
  return line.find_first_not_of("-=+ \t,;") == std::string_view::npos &&
         (line.find("--") != std::string_view::npos || line.find("==") != std::string_view::npos);
}

size_t FindUnquoted(std::string_view line, char wanted, size_t from) {
  for (size_t at = from; at < line.size(); ++at) {
    if (line[at] == wanted) return at;
    const size_t closing = line[at] == '"' ? line.find('"', at + 1) : std::string_view::npos;
    if (closing != std::string_view::npos) at = closing;
  }
  return std::string_view::npos;
}

std::string_view WithoutComment(std::string_view line) {
  return line.substr(0, FindUnquoted(line, '#', 0));
}

Words CellsOf(std::string_view line) {
  Words cells;
  std::string cell;
  bool has_cell_since_comma = false;
  bool is_in_brackets = false;
  const auto end_cell = [&] {
    if (cell.empty()) return;
    cells.push_back(std::exchange(cell, ""));
    has_cell_since_comma = true;
  };
  while (!line.empty() && line.front() != '#') {
    const char letter = line.front();
    const bool may_open_quotes = letter == '"' && (cell.empty() || cell.back() == '=');
    const size_t closing = may_open_quotes ? line.find('"', 1) : std::string_view::npos;
    size_t taken = 1;
    if (closing != std::string_view::npos) {
      cell += WithSingleBlanks(line.substr(1, closing - 1));
      taken = closing + 1;
    } else if (!is_in_brackets && (letter == ',' || letter == ';')) {
      end_cell();
      if (!std::exchange(has_cell_since_comma, false)) cells.emplace_back();
    } else if (!is_in_brackets && BlankBytes(line) != 0) {
      end_cell();
      taken = BlankBytes(line);
    } else {
      cell += letter;
      is_in_brackets = letter == '[' || (is_in_brackets && letter != ']');
    }
    line.remove_prefix(taken);
  }
  end_cell();
  while (!cells.empty() && cells.back().empty()) cells.pop_back();
  return cells;
}

Words UnquotedWords(const std::string& line) {
  Words words =
      CellsOf(absl::StrReplaceAll(std::string(WithoutComment(line)), {{"\"", " "}, {"#", " "}}));
  std::erase(words, "");
  return words;
}

Words SplitAt(std::string_view line, std::string_view separators) {
  Words cells = absl::StrSplit(absl::StrReplaceAll(std::string(line), {{"\"", ""}}),
                               absl::ByAnyChar(std::string(separators)));
  for (std::string& cell : cells) cell = WithSingleBlanks(cell);
  return cells;
}

std::optional<Words> ExpandRanges(const std::string& word) {
  if (word.find('[') == std::string::npos || IsAddress(word)) return std::vector{word};
  if (word.size() > kLongestWordWithRanges) return std::nullopt;
  Words names = {""};
  size_t at = 0;
  for (size_t open = 0; (open = word.find('[', at)) != std::string::npos;) {
    const size_t close = word.find(']', open);
    if (close == std::string::npos) return std::nullopt;
    const auto numbers = NumbersIn(word.substr(open + 1, close - open - 1));
    if (!numbers || names.size() * numbers->size() > kMaxNodes) return std::nullopt;
    for (std::string& start : std::exchange(names, {})) {
      start += word.substr(at, open - at);
      if (start.size() > kLongestHostName) return std::nullopt;
      for (const std::string& number : *numbers) names.push_back(start + number);
    }
    at = close + 1;
  }
  if (word.size() - at > kLongestHostName) return std::nullopt;
  for (std::string& name : names) name += word.substr(at);
  return names;
}

std::string WhyNotRanges(const std::string& word) {
  if (word.starts_with("[\"")) return "this seems to be JSON; give each node a line instead";
  if (word.ends_with(']') && (word.starts_with('[') || word.find(':') != std::string::npos))
    return Quote(word) +
           " seems to be from an Ansible inventory; leave out the [groups], and write a range as "
           "in node[01-16]";
  return "expected ranges that count up, as in node[01-16,20], for at most 4,096 nodes; not " +
         Quote(word);
}

std::string BareAddress(const std::string& word) {
  std::string bare = word;
  const size_t slash = bare.rfind('/');
  if (slash != std::string::npos && Decimal(bare.substr(slash + 1)).value_or(129) <= 128)
    bare.erase(slash);
  if (bare.starts_with('[') && bare.ends_with(']')) bare = bare.substr(1, bare.size() - 2);
  // The interface that a scope names may be another machine's.
  return SocketAddress::Parse(bare.substr(0, bare.find('%'))) ? bare : word;
}

bool HasAddress(const std::string& text) {
  return std::ranges::any_of(CellsOf(text), [](const std::string& word) {
    return IsAddress(word) || IsAddress(FirstOfRanges(word));
  });
}

bool HasDigit(const std::string& word) { return std::ranges::any_of(word, absl::ascii_isdigit); }

bool HasSwitchSetting(const Row& row) {
  return std::ranges::any_of(row.cells, [](const std::string& cell) {
    return Lower(cell).find("switch=") != std::string::npos;
  });
}

bool IsPlainWord(const std::string& cell) {
  return !cell.empty() && cell.find_first_of("=[") == std::string::npos && !IsAddress(cell);
}

std::string WhyNotAName(const std::string& name) {
  if (name.empty()) return "expected a name after '='";
  if (name.size() > kMaxNameBytes) return "the name is over the limit of 64 bytes";
  if (Printable(name) != name) return "the name " + Quote(name) + " is not printable UTF-8 text";
  return "";
}

}  // namespace simverbs::mesh::hosts

namespace simverbs::mesh {

absl::Status Mistake(const std::string& file, size_t line, const std::string& what) {
  return absl::InvalidArgumentError(hosts::At(file, line, what));
}

bool IsAddress(const std::string& word) {
  const std::string bare = hosts::BareAddress(word);
  return SocketAddress::Parse(bare.substr(0, bare.find('%'))).has_value();
}

}  // namespace simverbs::mesh
