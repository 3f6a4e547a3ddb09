#include "node_lines.h"

#include <algorithm>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "header.h"
#include "headings.h"
#include "hostlist.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"
#include "word_table.h"

namespace simverbs::mesh::hosts {
namespace {

// All but the first are launchers', and mean nothing here.
constexpr std::string_view kKeys[] = {"switch", "slots", "max_slots", "max-slots", "cpu",
                                      "count",  "ifhn",  "user",      "np",        "gpus"};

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
    } else if (key.empty()) {
      return "write a setting such as slots=8 without blanks round the '='";
    } else if (is_key("switch")) {
      switches.push_back(cell.substr(equals + 1));
    } else if (is_key("NodeName")) {
      return "this is a line of slurm.conf, whose addresses are seldom those of the rails; give "
             "each node a line with its name and then its addresses";
    } else if (std::ranges::none_of(kKeys, is_key)) {
      return "unknown key " + Quote(key) +
             "; a line has a name and its rails without keys, and may have switch= or slots=";
    }
  }
  if (words.empty()) return "expected a node's name or address";
  if (words.size() > 2 && IsAddress(words[0]) && IsAddress(words[1]) && words[0] != words[1] &&
      std::ranges::any_of(words, IsPlainWord))
    return "the line starts with addresses and has a name behind them; put the node's name first, "
           "or give the file a header";
  return "";
}

// A comment such as "# host bmc ib0" changes nothing, though its writer may think that it does.
absl::Status CheckHeaderInComment(const Source& source, const std::vector<Row>& rows,
                                  Nodes& nodes) {
  constexpr size_t kMostComments = 100;
  const auto is_of_something_else = [](const std::string& heading) {
    return ReadHeading(heading).subject == Subject::kOther;
  };
  const auto is_of_a_rail = [&](const std::string& heading) {
    return HasWordForARail(heading) && !is_of_something_else(heading);
  };
  const size_t first = rows[0].number - 1;
  std::vector<Row> plain = {rows[0]};
  std::erase_if(plain[0].cells, IsSetting);
  for (size_t i = first - std::min(first, kMostComments); i < first; ++i) {
    if (!source.lines[i].starts_with('#')) continue;
    const Words headings = HeadingsFor(source.lines[i].substr(1), plain).value_or(Words());
    const auto other = std::ranges::find_if(headings, is_of_something_else);
    // A remark such as "# Management node" has no heading for a rail.
    if (headings.empty() || !IsWordForAName(headings[0]) ||
        std::none_of(headings.begin() + 1, headings.end(), is_of_a_rail))
      continue;
    if (other == headings.end()) {
      if (!AreInTheOrderOfALine(headings))
        nodes.Warn(i + 1,
                   "this is a comment and no header, so the rails count from 0 in the order of the "
                   "columns");
      continue;
    }
    return Mistake(source.path, i + 1,
                   "this is a comment and no header, so the column of " + Quote(Printable(*other)) +
                       " would be tested as a rail; remove the # to leave that column out");
  }
  return absl::OkStatus();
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
    // pdsh and ssh give a user as "root@node01".
    if (rest.empty()) line.name.erase(0, line.name.find('@') + 1);
  } else if (!rest.empty() && std::ranges::none_of(rest, IsAddress)) {
    line.name = rest[0];
    line.rails = {words[0]};
    nodes.NoteALineOfEtcHosts();
  } else if (std::ranges::count(rest, words[0]) == 0) {
    // The first address is a rail as well as the name, unless the line repeats it.
    line.rails = words;
  }
  return nodes.Add(std::move(line));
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
  std::unordered_map<std::string_view, size_t> copies;
  for (size_t i = first; i < source.lines.size(); ++i) {
    // A batch system repeats a node for each processor. Two copies tell all that more would.
    if (++copies[source.lines[i]] > 2) continue;
    if (IsDecoration(source.lines[i])) continue;
    Words cells = WithQuotedListsOpened(CellsOf(source.lines[i]));
    if (cells.size() > kMaxCells)
      return Mistake(source.path, i + 1, "over the limit of 4,096 words on a line");
    if (std::ranges::count(cells, "|") != 0)
      return Mistake(source.path, i + 1, "put commas between the cells, and not '|'");
    if (cells.empty() || IsStockLineOfEtcHosts(cells)) continue;
    rows.push_back({i + 1, std::move(cells)});
  }
  SIMVERBS_RETURN_IF_ERROR(DropEmptyColumns(rows, source.path));
  return rows;
}

absl::Status ReadNodeLines(const Source& source, const std::vector<Row>& rows, Nodes& nodes) {
  if (!rows.empty()) SIMVERBS_RETURN_IF_ERROR(CheckHeaderInComment(source, rows, nodes));
  const bool has_addresses = std::ranges::any_of(
      rows, [](const Row& row) { return std::ranges::any_of(row.cells, HasAddress); });
  // Only in a file without addresses can a node be mistaken for a rail.
  bool may_warn = !has_addresses;
  for (const Row& row : rows) {
    if (has_addresses && IsAClearHeader(row.cells))
      return Mistake(source.path, row.number,
                     "this is a header; put it above all the nodes, and put '# ' before a title "
                     "that has an address");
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
