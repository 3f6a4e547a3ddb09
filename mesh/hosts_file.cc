// Each row of the file is made into nodes, and then the nodes are checked against each other.
#include "simverbs/mesh/hosts_file.h"

#include <algorithm>
#include <array>
#include <map>
#include <string>
#include <vector>

#include "cells.h"
#include "rows.h"
#include "simverbs/address.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh {
namespace {

// All but the first are launchers', and mean nothing here.
constexpr std::string_view kKeys[] = {"switch", "slots", "max_slots", "cpu",
                                      "count",  "ifhn",  "user"};

// A row without its settings. Returns what is wrong with those.
std::string SortCells(const Row& row, std::vector<std::string>& words,
                      std::vector<std::string>& switches) {
  for (const std::string& cell : row.cells) {
    const size_t equals = cell.find('=');
    const std::string key = cell.substr(0, equals);
    if (equals == std::string::npos) {
      // "switch=a,b" has come apart at its comma.
      const bool goes_on =
          !switches.empty() && IsPlainWord(cell) && !words.empty() && IsAddress(words.back());
      (goes_on ? switches : words).push_back(cell);
    } else if (SameWord(key, kKeys[0])) {
      switches.push_back(cell.substr(equals + 1));
    } else if (std::ranges::none_of(kKeys,
                                    [&](std::string_view known) { return SameWord(key, known); })) {
      return UnknownWord("key", key, kKeys);
    }
  }
  return words.empty() ? "expected a node's name or address" : "";
}

// A name alone is left without a rail. `stem` gets what an /etc/hosts name has before "-ib0".
HostsLine NodeOf(std::vector<std::string> words, std::string& stem) {
  for (std::string& word : words) word = BareAddress(word);
  const std::vector<std::string> rest(words.begin() + 1, words.end());
  if (!IsAddress(words[0])) {
    // MPICH gives a count of slots as "node01:8".
    const size_t colon = words[0].find(':');
    if (rest.empty() && colon != std::string::npos && ParseInteger(words[0].substr(colon + 1)))
      words[0].erase(colon);
    return {.name = words[0], .rails = rest};
  }
  if (!rest.empty() && std::ranges::none_of(rest, IsAddress)) {
    const std::string host = rest[0].substr(0, rest[0].find('.'));
    const size_t dash = host.rfind('-');
    const std::string suffix = dash != std::string::npos ? host.substr(dash + 1) : "";
    stem = Lower(IsWordForARail(suffix) ? host.substr(0, dash) : host);
    return {.name = rest[0], .rails = {words[0]}};
  }
  // An address that comes again is only the node's name.
  return {.name = words[0], .rails = std::ranges::count(rest, words[0]) != 0 ? rest : words};
}

class Nodes {
 public:
  explicit Nodes(const std::string& file) : file_(file) {}

  absl::Status AddRow(const Row& row) {
    std::vector<std::string> words;
    std::vector<std::string> switches;
    if (const std::string why = SortCells(row, words, switches); !why.empty())
      return Mistake(file_, row.number, why);
    std::vector<std::vector<std::string>> columns;
    for (const std::string& word : words) {
      std::optional<std::vector<std::string>> column = ExpandRanges(word);
      if (!column) return Mistake(file_, row.number, WhyNotRanges(word));
      if (columns.emplace_back(*std::move(column)).size() == columns[0].size()) continue;
      return Mistake(file_, row.number,
                     Quote(words[0]) + " stands for " + Count(columns[0].size(), "node") +
                         ", but " + Quote(word) + Format(" for %zu", columns.back().size()));
    }
    for (size_t nth = 0; nth < columns[0].size(); ++nth) {
      for (size_t i = 0; i < words.size(); ++i) words[i] = columns[i][nth];
      std::string stem;
      HostsLine line = NodeOf(words, stem);
      line.number = row.number;
      line.switches = switches;
      if (const auto [earlier, is_new] = stems_.emplace(stem, row.number); !is_new && !stem.empty())
        return Mistake(file_, row.number,
                       Quote(line.name) +
                           Format(" seems to be the node of line %zu again, as in /etc/hosts; ",
                                  earlier->second) +
                           "give each node one line, with its name and then its addresses");
      SIMVERBS_RETURN_IF_ERROR(Add(std::move(line)));
    }
    return absl::OkStatus();
  }

  absl::Status Add(HostsLine line) {
    const auto mistake = [&](const std::string& what) { return Mistake(file_, line.number, what); };
    const auto [earlier, is_new] = names_.emplace(Lower(line.name), line.number);
    // A batch system's list has a name once for each slot.
    if (!is_new && line.rails.empty() && lines.back().rails.empty()) return absl::OkStatus();
    if (lines.size() == kMaxNodes) return mistake("over the limit of 4,096 nodes");
    if (const std::string why = WhyNotANode(line); !why.empty()) return mistake(why);
    if (!is_new)
      return mistake("the name " + Quote(line.name) +
                     Format(" is already on line %zu", earlier->second));
    for (const std::string& word : line.rails) {
      if (const auto [first, is_first] = addresses_.emplace(Lower(word), line.number); !is_first)
        return mistake(Quote(word) + Format(" is already on line %zu", first->second));
    }
    lines.push_back(std::move(line));
    return absl::OkStatus();
  }

  std::vector<HostsLine> lines;

 private:
  static std::string WhyNotAName(const std::string& name) {
    if (name.empty()) return "expected a name after 'switch='";
    if (name.size() > kMaxNameBytes) return "the name is over the limit of 64 bytes";
    return Printable(name) != name ? "the name " + Quote(name) + " is not printable UTF-8 text"
                                   : "";
  }

  static std::string WhyNotANode(const HostsLine& line) {
    if (std::string why = WhyNotAName(line.name); !why.empty()) return why;
    if (line.rails.size() > kMaxRails) return "over the limit of 32 rails";
    for (const std::string& name : line.switches) {
      if (std::string why = WhyNotAName(name); !why.empty()) return why;
    }
    if (line.switches.size() <= 1 || line.switches.size() == line.rails.size()) return "";
    return Quote(line.name) + " has " + Count(line.rails.size(), "rail") +
           Format(" and %zu switches; give one for the node, or one for each rail",
                  line.switches.size());
  }

  const std::string& file_;
  // Each gives the number of a line.
  std::map<std::string, size_t> names_;
  std::map<std::string, size_t> addresses_;
  std::map<std::string, size_t> stems_;
};

// The whole file.

// No node knows another's devices, and asking would need the very network that is under test.
absl::Status GiveNamesTheirRail(HostsFile& hosts) {
  const auto is_alone = [](const HostsLine& line) { return line.rails.empty(); };
  const auto alone = std::ranges::find_if(hosts.lines, is_alone);
  if (alone == hosts.lines.end()) return absl::OkStatus();
  const auto has_one_word = [&](const HostsLine& line) {
    return is_alone(line) || line.rails == std::vector{line.name};
  };
  if (!std::ranges::all_of(hosts.lines, has_one_word))
    return Mistake(
        hosts.path, alone->number,
        "expected an address or a host name for each rail, after the name " + Quote(alone->name));
  for (HostsLine& line : hosts.lines) line.rails = {line.name};
  hosts.warnings.push_back(
      hosts.path +
      " has names alone, so only one rail is tested: the address that each name resolves to");
  return absl::OkStatus();
}

// The ragged line is the one that differs from most, which may be the first.
absl::Status CheckRails(const HostsFile& hosts) {
  std::array<size_t, kMaxRails + 1> lines_with{};
  for (const HostsLine& line : hosts.lines) ++lines_with[line.rails.size()];
  const HostsLine& usual = *std::ranges::max_element(
      hosts.lines, {}, [&](const HostsLine& line) { return lines_with[line.rails.size()]; });
  for (const HostsLine& line : hosts.lines) {
    if (line.rails.size() == usual.rails.size()) continue;
    return Mistake(hosts.path, line.number,
                   Quote(line.name) + " has " + Count(line.rails.size(), "rail") +
                       Format(", but line %zu has %zu", usual.number, usual.rails.size()));
  }
  return absl::OkStatus();
}

absl::Status GiveEachRailItsSwitch(HostsFile& hosts) {
  const auto has_switch = [](const HostsLine& line) { return !line.switches.empty(); };
  const auto with = std::ranges::find_if(hosts.lines, has_switch);
  if (with == hosts.lines.end()) return absl::OkStatus();
  for (HostsLine& line : hosts.lines) {
    if (!has_switch(line))
      return Mistake(hosts.path, line.number,
                     Quote(line.name) + Format(" has no switch=, but line %zu has", with->number));
    line.switches.resize(line.rails.size(), std::string(line.switches[0]));
  }
  return absl::OkStatus();
}

bool IsTopologyConf(std::string_view text) {
  for (const std::string& line : LinesOf(text)) {
    if (const std::vector<std::string> cells = CellsOf(line); !cells.empty())
      return Lower(cells[0]).starts_with("switchname=");
  }
  return false;
}

}  // namespace

absl::StatusOr<HostsFile> ParseHosts(std::string_view text, const std::string& path) {
  if (text.size() > kMaxHostsFileBytes)
    return Mistake(path, 0, "the hosts file is over the limit of 8 MiB");
  Nodes nodes(path);
  if (IsTopologyConf(text)) {
    std::vector<HostsLine> lines;
    SIMVERBS_ASSIGN_OR_RETURN(lines, ParseTopology(text, path));
    for (HostsLine& line : lines) SIMVERBS_RETURN_IF_ERROR(nodes.Add(std::move(line)));
  } else {
    std::vector<Row> rows;
    SIMVERBS_ASSIGN_OR_RETURN(rows, RowsOf(text, path));
    for (const Row& row : rows) SIMVERBS_RETURN_IF_ERROR(nodes.AddRow(row));
  }
  HostsFile hosts{path, std::move(nodes.lines)};
  if (hosts.lines.size() < 2)
    return Mistake(
        path, 0,
        "a mesh needs at least two nodes: a line for each, with its name and then its addresses");
  SIMVERBS_RETURN_IF_ERROR(GiveNamesTheirRail(hosts));
  SIMVERBS_RETURN_IF_ERROR(CheckRails(hosts));
  SIMVERBS_RETURN_IF_ERROR(GiveEachRailItsSwitch(hosts));
  return hosts;
}

absl::StatusOr<HostsFile> ReadHosts(const std::string& path) {
  const TextFile content = ReadTextFile(path, kMaxHostsFileBytes);
  if (content.error != 0) return ErrnoStatus(content.error, path + ": cannot read the hosts file");
  return ParseHosts(content.text, path);
}

}  // namespace simverbs::mesh
