#include "node_lines.h"

#include <algorithm>
#include <span>
#include <string>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "headings.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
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
std::string SortCells(const Row& row, Words& words, Words& switches) {
  for (const std::string& cell : row.cells) {
    const size_t equals = cell.find('=');
    const std::string key = cell.substr(0, equals);
    const auto is_key = [&](std::string_view known) { return SameWord(key, known); };
    if (equals == std::string::npos) {
      // "switch=a,b" has come apart at its comma.
      const bool goes_on =
          !switches.empty() && IsPlainWord(cell) && !words.empty() && HasAddress(words.back());
      (goes_on ? switches : words).push_back(cell);
    } else if (is_key("switch")) {
      switches.push_back(cell.substr(equals + 1));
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

// Such as "n[1-4]-ib0", "n[1-4].fast" or "ib[1-4]" for the name "n[1-4]".
bool LooksLikeARailOf(const std::string& name, const std::string& word) {
  const size_t at = word.find(name);
  const bool has_name = at != std::string::npos && !absl::ascii_isdigit(word[at + name.size()]);
  return has_name || (HasWordForARail(word) && !HasWordForARail(name));
}

std::string RangesIn(const std::string& word) {
  const size_t open = word.find('[');
  return open != std::string::npos ? word.substr(open, word.rfind(']') - open) : "";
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
  if (std::ranges::any_of(words, has_others)) return true;
  if (ranges.empty()) return is_only_row;
  return Mistake(source.path, row.number,
                 Quote(words[1]) + " may be more nodes, or the rails of " + Quote(words[0]) +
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

absl::Status AddNode(const Words& words, HostsLine line, Nodes& nodes) {
  const Words rest(words.begin() + 1, words.end());
  line.name = words[0];
  line.rails = rest;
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
  return nodes.Add(std::move(line));
}

absl::Status AddRanges(const Words& words, const HostsLine& line, Nodes& nodes) {
  std::vector<Words> expanded;
  SIMVERBS_ASSIGN_OR_RETURN(expanded, nodes.Expand(words, line.number));
  for (const Words& each : expanded) SIMVERBS_RETURN_IF_ERROR(AddNode(each, line, nodes));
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
    if (IsExcelSeparatorLine(source.lines[i])) continue;
    Words cells = WithQuotedListsOpened(CellsOf(source.lines[i]));
    if (cells.size() > kMaxCells)
      return Mistake(source.path, i + 1, "over the limit of 4,096 words on a line");
    if (!cells.empty() && !IsStockLineOfEtcHosts(cells)) rows.push_back({i + 1, std::move(cells)});
  }
  SIMVERBS_RETURN_IF_ERROR(DropEmptyColumns(rows, source.path));
  return rows;
}

absl::Status ReadNodeLines(const Source& source, size_t first, Nodes& nodes) {
  std::vector<Row> rows;
  SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOfWords(source, first));
  if (!rows.empty() && rows[0].number > 1) WarnOfHeaderInComment(source, rows[0].number - 1, nodes);
  for (const Row& row : rows) {
    Words words;
    HostsLine line{.number = row.number};
    if (const std::string why = SortCells(row, words, line.switches); !why.empty())
      return Mistake(source.path, row.number, why);
    bool is_hostlist = false;
    SIMVERBS_ASSIGN_OR_RETURN(is_hostlist, IsHostlist(source, row, words, rows.size() == 1));
    if (is_hostlist) {
      for (const std::string& word : words)
        SIMVERBS_RETURN_IF_ERROR(AddRanges({word}, line, nodes));
    } else {
      SIMVERBS_RETURN_IF_ERROR(AddRanges(words, line, nodes));
    }
  }
  return absl::OkStatus();
}

}  // namespace simverbs::mesh::hosts
