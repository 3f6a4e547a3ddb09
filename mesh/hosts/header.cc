#include "header.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "headings.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kMaxTitleLines = 20;

bool IsWordForASwitch(const std::string& word) {
  const Heading heading = ReadHeading(word);
  return heading.subject == Subject::kSwitch && heading.words.size() == 1 &&
         (heading.numbers.empty() || HasDigit(word)) && word.find('=') == std::string::npos;
}

bool IsKnownHeading(const std::string& word) {
  return IsWordForAName(word) || IsWordForARail(word) || IsWordForASwitch(word);
}

// Among nodes that have addresses, a line without one is a node only if it looks like one.
bool IsHeaderAboveAddresses(const Words& words, const Words& next) {
  if (std::ranges::all_of(words, IsKnownHeading)) return true;
  const bool has_rail_named_after_it = words.size() > 1 && words.back().starts_with(words[0]);
  if (has_rail_named_after_it || std::ranges::any_of(words, IsSetting)) return false;
  if (HasDigit(words[0]))
    return IsWordForARail(words[0]) || std::ranges::any_of(words, IsWordForAName);
  return std::ranges::any_of(words, IsKnownHeading) || (words.size() > 1 && HasDigit(next[0]));
}

// Among host names, the words of a header may be those of a node too, as in "hca1 ib1".
bool IsHeaderAboveNames(const Words& words, const Words& next) {
  // A node may be called "host", as in "host host-ib0".
  if (words.back().starts_with(words[0] + "-") && std::ranges::none_of(next, HasAddress))
    return false;
  if (IsWordForAName(words[0]) && !SameWord(words[0], "server")) return true;
  if (words.size() == 1) return !HasDigit(words[0]) && IsWordForARail(words[0]);
  const auto has_only_headings = [](const Words& line) {
    return line.size() > 1 && std::all_of(line.begin() + 1, line.end(), IsKnownHeading);
  };
  return (!HasDigit(words[0]) || IsWordForARail(words[0])) && has_only_headings(words) &&
         !has_only_headings(next);
}

// The words of each line, up to and with the first line that has an address.
std::vector<Row> TopOf(const Source& source) {
  std::vector<Row> top;
  for (size_t i = 0; i < source.lines.size() && top.size() <= kMaxTitleLines + 1; ++i) {
    if (IsDecoration(source.lines[i])) continue;
    // A # at the end of a cell, as in "Rack #,Host", starts no comment.
    Words words = UnquotedWords(
        absl::StrReplaceAll(source.lines[i], {{"#,", ","}, {"#;", ";"}, {" #\t", "\t"}}));
    if (words.size() > kMaxCells) break;
    if (words.empty()) continue;
    top.push_back({i + 1, std::move(words)});
    if (std::ranges::any_of(top.back().cells, HasAddress)) break;
  }
  return top;
}

}  // namespace

std::string HeaderText(const std::string& line) {
  std::string text;
  bool is_behind_a_word_for_a_rail = false;
  for (const std::string& piece : Words(absl::StrSplit(line, '#'))) {
    const bool is_its_number = is_behind_a_word_for_a_rail && HasDigit(piece.substr(0, 1));
    text += is_its_number ? piece : "#" + piece;
    const Words words = UnquotedWords(piece);
    is_behind_a_word_for_a_rail =
        !words.empty() && IsWordForARail(words.back()) && !HasDigit(words.back());
  }
  return text.substr(1);
}

bool IsAClearHeader(const Words& words) {
  const auto is_of_sinfo = [](const std::string& word) { return SameWord(word, "NODELIST"); };
  if (std::ranges::any_of(words, is_of_sinfo)) return true;
  // A row may have such words too, as "n2,leaf0,GPU node" and "server,leaf0" do.
  if (HasDigit(words[0]) && !IsWordForARail(words[0]) && !IsWordForASwitch(words[0])) return false;
  const auto is_for_a_rail_or_all_switches = [](const std::string& word) {
    return IsWordForARail(word) || (IsWordForASwitch(word) && !HasDigit(word));
  };
  return std::ranges::none_of(words, HasAddress) && std::ranges::any_of(words, IsWordForAName) &&
         std::ranges::any_of(words, is_for_a_rail_or_all_switches);
}

std::optional<size_t> FindHeader(const Source& source) {
  const std::vector<Row> top = TopOf(source);
  // A title such as "RoCE node list" has the words of a header too, so the last such line counts.
  const Row* header = nullptr;
  for (const Row& row : top) {
    const bool is_repeated = header != nullptr && row.cells == header->cells;
    if (IsAClearHeader(row.cells) && !is_repeated) header = &row;
  }
  if (header != nullptr) return header->number - 1;
  if (top.size() < 2) return std::nullopt;
  const Row& last_but_one = top[top.size() - 2];
  if (std::ranges::any_of(top.back().cells, HasAddress) &&
      IsHeaderAboveAddresses(last_but_one.cells, top.back().cells))
    return last_but_one.number - 1;
  if (IsHeaderAboveNames(top[0].cells, top[1].cells)) return top[0].number - 1;
  return std::nullopt;
}

}  // namespace simverbs::mesh::hosts
