#include "word_table.h"

#include <algorithm>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_replace.h"
#include "headings.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// Whether `word` is the rest of `heading`, as in "Rail 0" and "Host name".
bool IsSurelyPartOf(const std::string& heading, const std::string& word) {
  if (SameWord(word, "name") || SameWord(word, "id")) return IsWordForAName(heading);
  return word.size() == 1 || std::ranges::all_of(word, absl::ascii_isdigit);
}

// Whether it may be, as in "BMC IP", "Leaf switch" and "Switch name".
bool MayBePartOf(const std::string& heading, const std::string& word) {
  if (!ReadHeading(word).numbers.empty()) return false;
  const Subject before = ReadHeading(heading).subject;
  const Subject subject = ReadHeading(word).subject;
  if (subject == Subject::kAddress) return before != Subject::kName;
  return before == Subject::kSwitch && (subject == Subject::kSwitch || SameWord(word, "name"));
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

}  // namespace

std::optional<Words> HeadingsFor(const std::string& header, const std::vector<Row>& rows) {
  const auto lines_up = [&](const Row& row) {
    return row.cells.size() == rows[0].cells.size() && std::ranges::none_of(row.cells, IsSetting);
  };
  if (rows.empty() || !std::ranges::all_of(rows, lines_up)) return std::nullopt;
  std::vector<Words> partings = {PartedAtWideGaps(header)};
  if (WithoutComment(header).find_first_of(",;") == std::string_view::npos) {
    const Words words = UnquotedWords(header);
    const Words joined = Joined(words, IsSurelyPartOf);
    partings.insert(partings.end(), {joined, Joined(joined, MayBePartOf), words});
  }
  const auto found = std::ranges::find(partings, rows[0].cells.size(), &Words::size);
  if (found == partings.end()) return std::nullopt;
  return *found;
}

bool AreInTheOrderOfALine(const Words& headings) {
  std::vector<std::vector<uint64_t>> rails;
  for (const std::string& text : headings) {
    const Heading heading = ReadHeading(text);
    if (heading.subject == Subject::kOther) return false;
    // A number comes again in such a heading as "Rail 0 switch".
    if (IsWordForARail(text) && !heading.numbers.empty() &&
        std::ranges::count(rails, heading.numbers) == 0)
      rails.push_back(heading.numbers);
  }
  return std::ranges::is_sorted(rails);
}

bool MakePlainLines(const std::string& header, std::vector<Row>& rows) {
  const Words headings = Joined(Joined(UnquotedWords(header), IsSurelyPartOf), MayBePartOf);
  if (!AreInTheOrderOfALine(headings)) return false;
  const auto count = [&](Subject subject) {
    return std::ranges::count(headings, subject,
                              [](const std::string& text) { return ReadHeading(text).subject; });
  };
  const ptrdiff_t switches = count(Subject::kSwitch);
  const bool has_only_rails = switches == 0 && count(Subject::kUnknown) == 0;
  for (Row& row : rows) {
    if (has_only_rails || HasSwitchSetting(row)) continue;
    const bool has_address = std::ranges::any_of(row.cells, HasAddress);
    ptrdiff_t left = switches;
    for (size_t i = row.cells.size() - 1; i > 0; --i) {
      if (!IsPlainWord(row.cells[i])) continue;
      if (left-- > 0) {
        row.cells[i].insert(0, "switch=");
      } else if (has_address) {
        return false;
      }
    }
  }
  return true;
}

}  // namespace simverbs::mesh::hosts
