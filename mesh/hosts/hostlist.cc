#include "hostlist.h"

#include <algorithm>
#include <span>
#include <string>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "headings.h"
#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// The name "n1" is in "n1-a", "fast-n1" and "ibn1", but not in "n10" or "login1".
bool HoldsName(const std::string& name, const std::string& word) {
  const size_t at = word.find(name);
  if (at == std::string::npos || absl::ascii_isdigit(word[at + name.size()])) return false;
  return at == 0 || !absl::ascii_isalpha(word[at - 1]) || IsWordForARail(word.substr(0, at));
}

// Such as "n[1-4]-ib0", "n[1-4].fast", "n-ib[1-4]" or "ib[1-4]" for the name "n[1-4]".
bool LooksLikeARailOf(const std::string& name, const std::string& word) {
  if (HoldsName(name, word)) return true;
  const std::string stem = name.substr(0, name.find_first_of("[0123456789"));
  return HasWordForARail(word) && !HasWordForARail(name) &&
         (IsWordForARail(word) || HoldsName(stem, word));
}

std::string RangesIn(const std::string& word) {
  const size_t open = word.find('[');
  return open != std::string::npos ? word.substr(open, word.rfind(']') - open) : "";
}

// Such as "gpu01" and "gpu02", or "rack1n[1-4]" and "rack2n[1-4]".
bool DifferInOneCharacter(const std::string& a, const std::string& b) {
  if (a.size() != b.size()) return false;
  const auto [rest_of_a, rest_of_b] = std::ranges::mismatch(a, b);
  return rest_of_a != a.end() && std::equal(rest_of_a + 1, a.end(), rest_of_b + 1);
}

// Among other lines, "n1,gpu1" is more likely a short name and a host name than two nodes.
bool LooksLikeAnotherNode(const std::string& name, const std::string& word, bool is_only_row) {
  if (LooksLikeARailOf(name, word)) return false;
  if (DifferInOneCharacter(name, word)) return true;
  return HasWordForAKindOfNode(word) && (is_only_row || HasWordForAKindOfNode(name));
}

}  // namespace

absl::StatusOr<bool> IsHostlist(const Source& source, const Row& row, const Words& words,
                                bool is_only_row) {
  if (words.size() < 2 || std::ranges::any_of(words, HasAddress)) return false;
  const std::string line = absl::StrReplaceAll(source.lines[row.number - 1],
                                               {{" ", ""}, {"\t", ""}, {"\"", ""}, {";", ","}});
  if (line.find(absl::StrJoin(words, ",")) == std::string::npos) return false;
  const auto is_rail = [&](const std::string& word) { return LooksLikeARailOf(words[0], word); };
  if (std::ranges::all_of(std::span(words).subspan(1), is_rail)) return false;
  const std::string ranges = RangesIn(words[0]);
  const auto has_others = [&](const std::string& word) { return RangesIn(word) != ranges; };
  const bool may_be_rails = !HasWordForARail(words[0]) &&
                            std::ranges::all_of(std::span(words).subspan(1), HasWordForARail);
  if (std::ranges::any_of(words, has_others) && !may_be_rails) return true;
  if (ranges.empty() && is_only_row) return true;
  const auto other = std::ranges::find_if(words, [&](const std::string& word) {
    return LooksLikeAnotherNode(words[0], word, is_only_row);
  });
  if (other == words.end()) return false;
  return Mistake(source.path, row.number,
                 Quote(*other) + " may be more nodes, or the rails of " + Quote(words[0]) +
                     "; put more nodes on a line of their own, or rails behind a blank instead "
                     "of a comma");
}

bool WarnOfNodesAsRails(const Words& words, size_t number, Nodes& nodes) {
  const auto odd = std::ranges::find_if_not(
      words, [&](const std::string& word) { return LooksLikeARailOf(words[0], word); });
  if (odd == words.end()) return false;
  nodes.Warn(number, Quote(Printable(*odd)) + " is taken as a rail of " +
                         Quote(Printable(words[0])) +
                         "; if it is another node, put it on a line of its own");
  return true;
}

}  // namespace simverbs::mesh::hosts
