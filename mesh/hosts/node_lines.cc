#include "node_lines.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "header.h"
#include "headings.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// All but the first are launchers', and mean nothing here.
constexpr std::string_view kKeys[] = {"switch", "slots", "max_slots", "cpu",
                                      "count",  "ifhn",  "user"};

// A spreadsheet puts quotes round a cell that holds a whole line, several addresses or a hostlist.
// Only a name or a setting keeps its blanks.
Words WithQuotedListsOpened(const Words& cells) {
  Words opened;
  for (const std::string& cell : cells) {
    const Words inner = CellsOf(cell);
    if (inner.size() > 1 && (HasAddress(cell) || cell.find('[') != std::string::npos)) {
      opened.insert(opened.end(), inner.begin(), inner.end());
    } else {
      opened.push_back(cell);
    }
  }
  return opened;
}

absl::Status DropEmptyColumns(std::vector<Row>& rows, const std::string& path) {
  std::vector<bool> is_used(kMaxCells);
  for (const Row& row : rows) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      if (!row.cells[column].empty()) is_used[column] = true;
    }
  }
  for (Row& row : rows) {
    for (size_t column = 0; column < row.cells.size(); ++column) {
      if (row.cells[column].empty() && is_used[column])
        return Mistake(path, row.number,
                       Format("column %zu is empty, but not on every line; each node needs a name, "
                              "and an address on each rail",
                              column + 1));
    }
    std::erase(row.cells, "");
  }
  return absl::OkStatus();
}

// Parts a row's settings from its other words. Returns what is wrong with it.
std::string SortCells(const std::string& line, const Row& row, Words& words, Words& switches) {
  for (const std::string& cell : row.cells) {
    const size_t equals = cell.find('=');
    const std::string key = cell.substr(0, equals);
    const auto is_key = [&](std::string_view known) { return SameWord(key, known); };
    if (equals == std::string::npos) {
      // "switch=a,b" has come apart at its comma.
      bool goes_on = false;
      if (!switches.empty() && IsPlainWord(cell)) {
        goes_on = !words.empty() && HasAddress(words.back());
      } else if (!switches.empty() && !HasAddress(cell)) {
        goes_on = line.find("," + cell) != std::string::npos ||
                  line.find(", " + cell) != std::string::npos;
      }
      (goes_on ? switches : words).push_back(cell);
    } else if (is_key("switch")) {
      switches.push_back(cell.substr(equals + 1));
    } else if (is_key("NodeName")) {
      return "this is a line of slurm.conf, whose addresses are seldom those of the rails; give "
             "each node a line with its name and then its addresses";
    } else if (std::ranges::none_of(kKeys, is_key)) {
      return UnknownWord("key", key, kKeys);
    }
  }
  if (words.empty()) return "expected a node's name or address";
  if (words.size() > 2 && IsAddress(words[0]) && IsAddress(words[1]) && words[0] != words[1] &&
      std::ranges::any_of(words, IsPlainWord))
    return "the line starts with addresses and has a name behind them; put the node's name first, "
           "or give the file a header";
  return "";
}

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

bool HasWordForAKindOfNode(const std::string& word) {
  constexpr std::string_view kKinds[] = {"cpu", "gpu", "mem", "compute", "login", "head"};
  const std::string lower = Lower(word);
  return std::ranges::any_of(
      kKinds, [&](std::string_view kind) { return lower.find(kind) != std::string::npos; });
}

// Among other lines, "n1,gpu1" is more likely a short name and a host name than two nodes.
bool LooksLikeAnotherNode(const std::string& name, const std::string& word, bool is_only_row) {
  if (LooksLikeARailOf(name, word)) return false;
  if (DifferInOneCharacter(name, word)) return true;
  return HasWordForAKindOfNode(word) && (is_only_row || HasWordForAKindOfNode(name));
}

// Commas stand between the nodes of a hostlist, but may also stand between a name and its rails.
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

// A comment such as "# host bmc ib0" changes nothing, though its writer may think that it does.
void WarnOfHeaderInComment(const Source& source, size_t number, Nodes& nodes) {
  const std::string& line = source.lines[number - 1];
  if (!line.starts_with('#')) return;
  const Words words = CellsOf(line.substr(1));
  const auto about = [&](Subject subject) {
    return std::ranges::find(words, subject,
                             [](const std::string& word) { return ReadHeading(word).subject; });
  };
  const auto other = about(Subject::kOther);
  if (about(Subject::kName) == words.end() || other == words.end()) return;
  nodes.Warn(number, "this is a comment and no header, so a column of " + Quote(Printable(*other)) +
                         " would be tested as a rail; without the #, it is left out");
}

// Says whether it gave the warning.
bool WarnOfNodesAsRails(const Words& words, size_t number, Nodes& nodes) {
  const auto odd = std::ranges::find_if_not(
      words, [&](const std::string& word) { return LooksLikeARailOf(words[0], word); });
  if (odd == words.end()) return false;
  nodes.Warn(number, Quote(Printable(*odd)) + " is taken as a rail of " +
                         Quote(Printable(words[0])) +
                         "; if it is another node, put it on a line of its own");
  return true;
}

absl::Status AddNode(const NodeWords& node, const Row& row, Nodes& nodes) {
  const Words& words = node.words;
  const Words rest(words.begin() + 1, words.end());
  HostsLine line{.number = row.number, .name = words[0], .rails = rest, .switches = node.switches};
  if (!IsAddress(words[0])) {
    // MPICH gives a count of slots as "node01:8".
    const size_t colon = line.name.find(':');
    if (rest.empty() && colon != std::string::npos && ParseInteger(line.name.substr(colon + 1)))
      line.name.erase(colon);
  } else if (!rest.empty() && std::ranges::none_of(rest, IsAddress)) {
    line.name = rest[0];
    line.rails = {words[0]};
    SIMVERBS_RETURN_IF_ERROR(nodes.CheckNotAnotherInterface(line));
  } else if (std::ranges::count(rest, words[0]) == 0) {
    // The first address is a rail as well as the name, unless the line repeats it.
    line.rails = words;
  }
  return nodes.Add(std::move(line), row);
}

absl::Status AddRanges(const NodeWords& line, const Row& row, Nodes& nodes) {
  std::vector<NodeWords> expanded;
  SIMVERBS_ASSIGN_OR_RETURN(expanded, nodes.Expand(line, row.number));
  for (const NodeWords& each : expanded) SIMVERBS_RETURN_IF_ERROR(AddNode(each, row, nodes));
  return absl::OkStatus();
}

}  // namespace

bool IsStockLineOfEtcHosts(const Words& cells) {
  const std::optional<SocketAddress> address = SocketAddress::Parse(cells[0]);
  if (!address || cells.size() < 2 || IsAddress(cells[1])) return false;
  return address->is_loopback() || cells[1].starts_with("ip6-") || cells[1] == "broadcasthost";
}

absl::StatusOr<std::vector<Row>> RowsOfWords(const Source& source, size_t first) {
  std::vector<Row> rows;
  for (size_t i = first; i < source.lines.size(); ++i) {
    if (IsExcelSeparatorLine(source.lines[i]) || IsUnderline(source.lines[i])) continue;
    Words cells = WithQuotedListsOpened(CellsOf(source.lines[i]));
    if (cells.size() > kMaxCells)
      return Mistake(source.path, i + 1, "over the limit of 4,096 words on a line");
    if (cells.empty() || IsStockLineOfEtcHosts(cells)) continue;
    const std::string comment = source.lines[i].substr(WithoutComment(source.lines[i]).size());
    rows.push_back({i + 1, std::move(cells), WithSingleBlanks(comment)});
  }
  SIMVERBS_RETURN_IF_ERROR(DropEmptyColumns(rows, source.path));
  return rows;
}

absl::Status ReadNodeLines(const Source& source, size_t first, Nodes& nodes) {
  std::vector<Row> rows;
  SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfWords(source, first));
  if (!rows.empty() && rows[0].number > 1) WarnOfHeaderInComment(source, rows[0].number - 1, nodes);
  const bool has_addresses = std::ranges::any_of(
      rows, [](const Row& row) { return std::ranges::any_of(row.cells, HasAddress); });
  // Only in a file without addresses can a node be mistaken for a rail.
  bool may_warn = !has_addresses;
  for (const Row& row : rows) {
    if (has_addresses && LooksLikeAHeader(row.cells))
      return Mistake(source.path, row.number, "this is a header; put it above all the nodes");
    Words words;
    Words switches;
    const std::string why = SortCells(source.lines[row.number - 1], row, words, switches);
    if (!why.empty()) return Mistake(source.path, row.number, why);
    bool is_hostlist = false;
    SIMVERBS_ASSIGN_OR_RETURN(is_hostlist, IsHostlist(source, row, words, rows.size() == 1));
    if (is_hostlist) {
      for (const std::string& word : words)
        SIMVERBS_RETURN_IF_ERROR(AddRanges({{word}, switches}, row, nodes));
    } else {
      SIMVERBS_RETURN_IF_ERROR(AddRanges({words, switches}, row, nodes));
      if (may_warn && WarnOfNodesAsRails(words, row.number, nodes)) may_warn = false;
    }
  }
  return absl::OkStatus();
}

}  // namespace simverbs::mesh::hosts
