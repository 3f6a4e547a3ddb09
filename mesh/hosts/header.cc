#include "header.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "headings.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"
#include "table_comments.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kMaxTitleLines = 20;

// How much a line looks like a header. A title such as "Node list" may look a little like one.
enum class Likeness : uint8_t { kNone, kSome, kClear };

bool HasDigit(const std::string& word) { return std::ranges::any_of(word, absl::ascii_isdigit); }

// Such as "n1 ...", "a a-ib0" or "a slots=8".
bool LooksLikeANode(const Words& words) {
  const Heading first = ReadHeading(words[0]);
  const bool is_numbered_heading =
      IsWordForARail(words[0]) || (first.is_all_known && first.subject == Subject::kOther);
  if (HasDigit(words[0]) && (words.size() == 1 || !is_numbered_heading)) return true;
  return std::ranges::any_of(words, [&](const std::string& word) {
    const bool is_named_after_it = word.starts_with(words[0] + "-") ||
                                   word.ends_with("-" + words[0]) ||
                                   word.starts_with(words[0] + ".");
    return is_named_after_it || word.find('=') != std::string::npos;
  });
}

// Such as "rdma-a" or "roce-server", which have the words of a heading but the form of a host name.
bool IsLikeAHostName(const std::string& word) {
  const size_t dash = word.rfind('-');
  if (dash == std::string::npos || !ReadHeading(word).is_all_known) return false;
  const std::string end = Lower(word.substr(dash + 1));
  if (end.size() == 1) return absl::ascii_isalpha(end[0]);
  return ReadHeading(end).subject == Subject::kName && end.find("name") == std::string::npos;
}

// `next` is the line below, if there is one.
Likeness LikenessOf(const Words& words, bool is_first, const Words& next) {
  if (LooksLikeANode(words)) return Likeness::kNone;
  bool has_name = false;
  bool has_rail_or_switch = false;
  for (size_t i = 0; i < words.size(); ++i) {
    if (IsLikeAHostName(words[i])) {
      // As in "server roce-a" above "client roce-b".
      const std::string stem = words[i].substr(0, words[i].rfind('-') + 1);
      if (i < next.size() && next[i].starts_with(stem) && IsLikeAHostName(next[i]))
        return Likeness::kNone;
      continue;
    }
    const Heading heading = ReadHeading(words[i]);
    if (heading.subject == Subject::kName && heading.numbers.empty()) has_name = true;
    if (IsWordForARail(words[i])) has_rail_or_switch = true;
    if (heading.is_all_known && heading.subject == Subject::kSwitch) has_rail_or_switch = true;
  }
  if (has_name && has_rail_or_switch) return Likeness::kClear;
  if (std::ranges::none_of(next, HasAddress)) {
    // Above host names, "IP" is a heading, but "rdma-a" and "ib1" are more host names.
    const bool has_only_rails = std::ranges::all_of(words, IsWordForARail) &&
                                std::ranges::all_of(words[0], absl::ascii_isalpha) &&
                                ReadHeading(words[0]).numbers.empty();
    return is_first && (has_name || has_only_rails) ? Likeness::kSome : Likeness::kNone;
  }
  const bool has_host_names = words.size() > 1 && words.back().starts_with(words[0]);
  const bool is_unlike_next = HasDigit(next[0]) && !has_host_names && words.size() > 1;
  return has_name || has_rail_or_switch || is_unlike_next ? Likeness::kSome : Likeness::kNone;
}

// Whether `word` is the rest of `heading`, as in "Rail 0" and "Host name".
bool IsSurelyPartOf(const std::string& heading, const std::string& word) {
  if (SameWord(word, "name") || SameWord(word, "id"))
    return ReadHeading(heading).subject != Subject::kAddress;
  return word.size() == 1 || std::ranges::all_of(word, absl::ascii_isdigit);
}

// The same, or as in "BMC IP" and "Leaf switch".
bool MayBePartOf(const std::string& heading, const std::string& word) {
  if (IsSurelyPartOf(heading, word)) return true;
  if (HasDigit(word)) return false;
  const Subject before = ReadHeading(heading).subject;
  const Subject subject = ReadHeading(word).subject;
  if (subject == Subject::kAddress) return before != Subject::kName;
  return subject == Subject::kSwitch && before == Subject::kSwitch;
}

Words Joined(const Words& words, bool (*goes_on)(const std::string&, const std::string&)) {
  Words headings;
  for (const std::string& word : words) {
    if (!headings.empty() && goes_on(headings.back(), word)) {
      headings.back() += " " + word;
    } else {
      headings.push_back(word);
    }
  }
  return headings;
}

Words PartedAtWideGaps(const std::string& line) {
  const std::string marked =
      absl::StrReplaceAll(std::string(WithoutComment(line)), {{"  ", "\t"}, {"\"", ""}});
  Words headings;
  for (const std::string& each : Words(absl::StrSplit(marked, absl::ByAnyChar("\t,;")))) {
    if (std::string heading = WithSingleBlanks(each); !heading.empty()) headings.push_back(heading);
  }
  return headings;
}

// In "Node Addresses Switch", the second heading stands over all the rails.
std::optional<Words> WithRailsRepeated(Words headings, size_t columns) {
  const auto is_about = [&](size_t index, Subject subject) {
    return ReadHeading(headings[index]).subject == subject;
  };
  if (headings.size() < 2 || headings.size() > columns || !is_about(0, Subject::kName) ||
      !IsWordForARail(headings[1]))
    return std::nullopt;
  for (size_t i = 2; i < headings.size(); ++i) {
    if (!is_about(i, Subject::kSwitch)) return std::nullopt;
  }
  headings.insert(headings.begin() + 1, columns - headings.size(), std::string(headings[1]));
  return headings;
}

}  // namespace

Words UnquotedWords(const std::string& line) {
  Words words =
      CellsOf(absl::StrReplaceAll(std::string(WithoutComment(line)), {{"\"", " "}, {"#", " "}}));
  std::erase(words, "");
  return words;
}

// The header is above the first address. Of lines that look alike, the last is taken.
std::optional<size_t> FindHeader(const Source& source) {
  std::vector<Row> top;
  Words first_with_address;
  for (size_t i = 0; i < source.lines.size() && top.size() <= kMaxTitleLines; ++i) {
    Words words = UnquotedWords(HeaderText(source, i));
    if (words.empty() || IsExcelSeparatorLine(source.lines[i]) || IsUnderline(source.lines[i]))
      continue;
    if (words.size() > kMaxCells) break;
    if (std::ranges::any_of(words, HasAddress)) {
      first_with_address = std::move(words);
      break;
    }
    top.push_back({i + 1, std::move(words)});
  }
  std::optional<size_t> header;
  Likeness best = Likeness::kSome;
  for (size_t i = 0; i < top.size(); ++i) {
    const Words& next = i + 1 < top.size() ? top[i + 1].cells : first_with_address;
    const Likeness likeness = LikenessOf(top[i].cells, i == 0, next);
    if (likeness < best) continue;
    best = likeness;
    header = top[i].number - 1;
  }
  return header;
}

bool LooksLikeAHeader(const Words& cells) {
  if (std::ranges::any_of(cells, HasAddress)) return false;
  const auto name = std::ranges::find_if(cells, [](const std::string& cell) {
    const Heading heading = ReadHeading(cell);
    return heading.subject == Subject::kName && heading.numbers.empty();
  });
  if (name == cells.end()) return false;
  return std::ranges::any_of(cells, [&](const std::string& cell) {
    return IsWordForARail(cell) && cell.find(*name) == std::string::npos;
  });
}

std::optional<Words> HeadingsFor(const std::string& line, size_t columns) {
  const Words words = UnquotedWords(line);
  const Words longest = Joined(words, IsSurelyPartOf);
  const Words shortest = Joined(words, MayBePartOf);
  for (const Words& headings : {PartedAtWideGaps(line), longest, shortest, words}) {
    if (headings.size() == columns) return headings;
  }
  return WithRailsRepeated(shortest, columns);
}

}  // namespace simverbs::mesh::hosts
