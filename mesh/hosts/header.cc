#include "header.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "headings.h"
#include "simverbs/text/words.h"
#include "table_comments.h"

namespace simverbs::mesh::hosts {
namespace {

constexpr size_t kMaxTitleLines = 20;

// How much a line looks like a header. A title such as "Node list" may look a little like one.
enum class Likeness : uint8_t { kNone, kSome, kClear };

bool HasDigit(const std::string& word) { return std::ranges::any_of(word, absl::ascii_isdigit); }

// Such as "n1 ...", "a a-ib0", "a slots=8", or "rdma-a" alone. Above addresses, "Rail_A" is not.
bool LooksLikeANode(const Words& words, const Words& next) {
  const Heading first = ReadHeading(words[0]);
  const bool fits_the_list =
      words[0].find('-') != std::string::npos || std::ranges::none_of(next, HasAddress);
  // Hosts are named after RDMA or a fabric, but not after a rail.
  if (words.size() == 1 && first.is_like_a_host_name && first.family != "rail" && fits_the_list)
    return true;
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

// "rdma-a" gives "rdma-", "hca1" gives "hca", and "server" or "host-name" gives nothing.
std::string StemOf(const std::string& word) {
  if (!ReadHeading(word).is_like_a_host_name) return "";
  const size_t dash = word.rfind('-');
  return word.substr(0,
                     (dash != std::string::npos ? dash : word.find_last_not_of("0123456789")) + 1);
}

// Whether the names of two lines differ only in their ends, as in "server roce-a" and "client
// roce-b".
bool HaveTheSameForm(const Words& words, const Words& other) {
  bool share_a_stem = false;
  for (size_t i = 0; i < std::min(words.size(), other.size()); ++i) {
    const std::string stem = StemOf(words[i]);
    // A node may give a host name such as "roce-a" where another gives an address.
    if (stem.ends_with('-') && HasAddress(other[i])) continue;
    if (HasAddress(other[i]) || stem != StemOf(other[i])) return false;
    if (!stem.empty()) share_a_stem = true;
  }
  return share_a_stem;
}

// `above` and `next` are the words of the lines around it, if there are any.
Likeness LikenessOf(const Words& words, const Words& above, const Words& next) {
  if (LooksLikeANode(words, next) || HaveTheSameForm(words, next) || HaveTheSameForm(words, above))
    return Likeness::kNone;
  bool has_name = false;
  bool has_rail_or_switch = false;
  for (const std::string& word : words) {
    const Heading heading = ReadHeading(word);
    if (heading.subject == Subject::kName && heading.numbers.empty()) has_name = true;
    if (IsWordForARail(word)) has_rail_or_switch = true;
    if (heading.is_all_known && heading.subject == Subject::kSwitch) has_rail_or_switch = true;
  }
  if (has_name && has_rail_or_switch) return Likeness::kClear;
  if (std::ranges::none_of(next, HasAddress)) {
    const bool has_only_rails = !next.empty() && std::ranges::all_of(words, IsWordForARail);
    return above.empty() && (has_name || has_only_rails) ? Likeness::kSome : Likeness::kNone;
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
  Words headings =
      SplitAt(absl::StrReplaceAll(std::string(WithoutComment(line)), {{"  ", "\t"}}), "\t,;");
  std::erase(headings, "");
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
    const Likeness likeness = LikenessOf(top[i].cells, i > 0 ? top[i - 1].cells : Words(), next);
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
