#include "columns.h"

#include <algorithm>
#include <functional>
#include <iterator>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "headings.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

struct Column {
  bool operator==(const Column& other) const { return index == other.index; }

  size_t index = 0;
  Heading heading{};
  const std::string* first_cell = nullptr;  // That is not empty.
  bool has_addresses = false;
  bool has_host_names = false;  // Its cells have letters, and are not all the same.
};
using ColumnList = std::vector<Column>;

std::string Listed(const ColumnList& columns) {
  return absl::StrJoin(columns, ", ", [](std::string* out, const Column& column) {
    const std::string& text = column.heading.text;
    *out += text.empty() ? Format("number %zu", column.index + 1) : Quote(Printable(text));
  });
}

void NoteCell(const std::string& cell, Column& column) {
  if (cell.empty()) return;
  if (column.first_cell == nullptr) column.first_cell = &cell;
  if (!column.has_addresses) {
    // A column of mistyped addresses is to be refused, and not left out.
    const bool is_like_an_address =
        absl::ascii_isdigit(cell[0]) && std::ranges::count(cell, '.') >= 3;
    column.has_addresses = is_like_an_address || HasAddress(cell.substr(0, cell.find(' ')));
  }
  const bool varies = cell != *column.first_cell || cell.find('[') != std::string::npos;
  if (varies && std::ranges::any_of(cell, absl::ascii_isalpha)) column.has_host_names = true;
}

// Those that are empty throughout are left out.
ColumnList ColumnsOf(const Grid& grid, Words& warnings) {
  ColumnList all;
  for (const std::string& heading : grid.header.cells)
    all.push_back({all.size(), ReadHeading(heading)});
  for (const Row& row : grid.rows) {
    for (size_t i = 0; i < std::min(row.cells.size(), all.size()); ++i)
      NoteCell(row.cells[i], all[i]);
  }
  ColumnList filled;
  ColumnList empty;
  for (const Column& column : all) {
    if (column.first_cell != nullptr) {
      filled.push_back(column);
    } else if (!column.heading.text.empty()) {
      empty.push_back(column);
    }
  }
  if (!empty.empty()) warnings.push_back("these columns are empty, and left out: " + Listed(empty));
  return filled;
}

bool HasNoRepeats(const Grid& grid, const Column& column) {
  std::set<std::string_view> cells;
  return std::ranges::all_of(grid.rows, [&](const Row& row) {
    return column.index >= row.cells.size() || cells.insert(row.cells[column.index]).second;
  });
}

// Rails may be headed by what they are on, as in "Subnet 1" or "Leaf 1". If no other column could
// be a rail, and each node has an address of its own there, such a heading is taken as unknown.
void ReconsiderNetworks(const Grid& grid, ColumnList& columns) {
  const auto may_be_a_rail = [](const Column& column) {
    const Subject subject = column.heading.subject;
    return subject == Subject::kRail || subject == Subject::kAddress ||
           (subject == Subject::kUnknown && column.has_addresses);
  };
  if (std::ranges::any_of(columns, may_be_a_rail)) return;
  for (Column& column : columns) {
    Heading& heading = column.heading;
    const bool is_a_network = heading.subject == Subject::kSwitch || heading.family == "subnet";
    if (is_a_network && !heading.numbers.empty() && column.has_addresses &&
        HasNoRepeats(grid, column))
      heading.subject = Subject::kUnknown;
  }
}

ColumnList WithSubject(const ColumnList& columns, Subject subject) {
  ColumnList found = columns;
  std::erase_if(found, [&](const Column& column) { return column.heading.subject != subject; });
  return found;
}

bool AreNumberedAlike(const ColumnList& columns) {
  return std::ranges::all_of(columns, [&](const Column& column) {
    return column.heading.family == columns[0].heading.family && !column.heading.numbers.empty();
  });
}

void SortByNumber(ColumnList& columns) {
  std::ranges::sort(columns, [](const Column& a, const Column& b) {
    return std::tie(a.heading.numbers, a.index) < std::tie(b.heading.numbers, b.index);
  });
}

// Words under "Port" or "HCA" are more often a switch's ports or devices than host names.
bool HoldsRailsByName(const Column& column, const ColumnList& columns) {
  const Heading& heading = column.heading;
  if (!column.has_host_names || !heading.is_all_known || heading.subject == Subject::kUnknown)
    return false;
  if (heading.subject == Subject::kRail && !heading.numbers.empty()) return true;
  return std::ranges::none_of(columns, [&](const Column& other) {
    const Subject subject = other.heading.subject;
    if (subject == Subject::kSwitch)
      return other.index + 1 == column.index && heading.subject == Subject::kAddress;
    return other.has_addresses && (subject == Subject::kRail || subject == heading.subject);
  });
}

// The columns with that subject whose cells could be those of a rail.
ColumnList CandidateRails(const ColumnList& columns, Subject subject) {
  ColumnList found = WithSubject(columns, subject);
  std::erase_if(found, [&](const Column& column) {
    return !column.has_addresses && !HoldsRailsByName(column, columns);
  });
  return found;
}

absl::StatusOr<ColumnList> PickedRails(const ColumnList& columns, const std::string& list) {
  ColumnList rails;
  for (const std::string& name : Words(absl::StrSplit(list, ','))) {
    ColumnList found = columns;
    std::erase_if(found,
                  [&](const Column& each) { return !IsSameHeading(each.heading.text, name); });
    if (found.empty())
      return absl::InvalidArgumentError("--rails: no column with cells is headed " + Quote(name) +
                                        "; there are " + Listed(columns));
    if (std::ranges::count(rails, found[0]) != 0)
      return absl::InvalidArgumentError("--rails has " + Quote(name) + " twice");
    rails.insert(rails.end(), found.begin(), found.end());
  }
  return rails;
}

// Of "Rail 0 IP" and "Rail 0 VIP", only one is the NIC's own address.
absl::Status CheckOneColumnForEach(const ColumnList& rails) {
  for (const Column& column : rails) {
    const Heading& heading = column.heading;
    const auto other = std::ranges::find_if(rails, [&](const Column& each) {
      return each.heading.numbers == heading.numbers &&
             each.heading.rail_words == heading.rail_words && each.heading.text != heading.text;
    });
    if (heading.numbers.empty() || other == rails.end()) continue;
    return absl::InvalidArgumentError("the columns " + Listed({column, *other}) +
                                      " name the same rail; list the headings of the nodes' own "
                                      "addresses with --rails");
  }
  return absl::OkStatus();
}

// Such as "ens1f0np0" or "bond0".
bool IsNamedAsAnInterface(const Column& column) {
  const std::string& text = column.heading.text;
  const auto is_allowed = [](char each) {
    return absl::ascii_islower(each) || absl::ascii_isdigit(each);
  };
  return std::ranges::all_of(text, is_allowed) && std::ranges::any_of(text, absl::ascii_isdigit);
}

absl::StatusOr<ColumnList> RailsByHeading(const ColumnList& columns, Words& warnings) {
  const ColumnList rails = CandidateRails(columns, Subject::kRail);
  const ColumnList addresses = CandidateRails(columns, Subject::kAddress);
  const ColumnList unknown = CandidateRails(columns, Subject::kUnknown);
  // "IP" beside "ib0" is most often the management network, but "eth1" or "NIC 2" may well be a
  // rail.
  const bool are_numbered = std::ranges::none_of(
      addresses, [](const Column& column) { return column.heading.numbers.empty(); });
  if (!are_numbered && (!rails.empty() || !unknown.empty()))
    return absl::InvalidArgumentError("the headings do not tell whether " + Listed(addresses) +
                                      " and " + Listed(rails.empty() ? unknown : rails) +
                                      " are all rails; list the headings of those that are with "
                                      "--rails, as in --rails 'ib0,ib1'");
  SIMVERBS_RETURN_IF_ERROR(CheckOneColumnForEach(rails));
  ColumnList found = rails.empty() ? addresses : rails;
  ColumnList further = rails.empty() ? ColumnList() : addresses;
  std::ranges::copy_if(unknown, std::back_inserter(further), IsNamedAsAnInterface);
  if (!found.empty() && !further.empty()) {
    warnings.push_back("these columns are taken as rails too: " + Listed(further) +
                       "; --rails picks others");
    found.insert(found.end(), further.begin(), further.end());
    std::ranges::sort(found, {}, &Column::index);
  }
  if (found.empty()) {
    found = unknown;
    // In "Name,Host" the second is how the node is reached.
    const ColumnList names = WithSubject(columns, Subject::kName);
    if (found.empty() && names.size() == 2 && (names[1].has_addresses || names[1].has_host_names))
      found = {names[1]};
    if (!found.empty())
      warnings.push_back("no heading names a rail, so these columns are taken as the rails: " +
                         Listed(found) + "; --rails picks others");
  }
  // One number counts the rails. Those of "mlx5_2" or "ibp24s0" only tell where a card sits.
  if (!found.empty() && AreNumberedAlike(found) && found[0].heading.numbers.size() == 1)
    SortByNumber(found);
  return found;
}

// An Ethernet switch has no InfiniBand rail.
bool MayBeOn(const Column& rail, const Column& of_switch) {
  const LinkLayer a = rail.heading.link_layer;
  const LinkLayer b = of_switch.heading.link_layer;
  return a == b || a == LinkLayer::kUnsaid || b == LinkLayer::kUnsaid;
}

// Columns such as "Ethernet switch" and "IB switch" are of two networks, and not of two rails,
// unless the headings of the rails say the same.
absl::Status CheckLinkLayers(const ColumnList& rails, const ColumnList& switches) {
  const auto link_layer = [](const Column& column) { return column.heading.link_layer; };
  if (std::ranges::adjacent_find(switches, std::not_equal_to(), link_layer) == switches.end() ||
      std::ranges::equal(rails, switches, {}, link_layer, link_layer))
    return absl::OkStatus();
  return absl::InvalidArgumentError("the columns " + Listed(switches) +
                                    " seem to be the switches of different networks; keep only "
                                    "those that the rails are on");
}

bool IsGuessedSwitch(const Column& column) {
  const Heading& heading = column.heading;
  return !heading.is_all_known && heading.numbers.empty() &&
         heading.link_layer == LinkLayer::kUnsaid;
}

void WarnOfGuessedSwitches(const ColumnList& switches, Words& warnings) {
  if (std::ranges::any_of(switches, IsGuessedSwitch))
    warnings.push_back("these columns are taken as the switches of the rails: " + Listed(switches));
}

// Whether the file has the columns of both lists in the same order.
bool AreInTheSameOrder(const ColumnList& a, const ColumnList& b) {
  for (size_t i = 0; i < a.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if ((a[j].index < a[i].index) != (b[j].index < b[i].index)) return false;
    }
  }
  return true;
}

// Both come in the order of the file, and are left in the order in which they go together.
void PairNumbered(ColumnList& rails, ColumnList& switches, Words& warnings) {
  ColumnList sorted_rails = rails;
  ColumnList sorted_switches = switches;
  SortByNumber(sorted_rails);
  SortByNumber(sorted_switches);
  if (AreInTheSameOrder(sorted_rails, sorted_switches)) return;
  // In "mlx5_1,mlx5_0,Leaf 0,Leaf 1" the leaves count the columns, and not the devices.
  const std::string& family = rails[0].heading.family;
  const bool are_devices = !family.empty() && family != "rail";
  const bool by_order =
      are_devices && switches == sorted_switches && switches[0].heading.rail_words.empty();
  if (!by_order) {
    rails = sorted_rails;
    switches = sorted_switches;
  }
  warnings.push_back("the switches " + Listed(switches) + " go with the rails " + Listed(rails) +
                     (by_order ? " by the order of the columns, and not by their numbers"
                               : " by their numbers, and not by the order of the columns"));
}

absl::StatusOr<ColumnList> SwitchesOf(const ColumnList& columns, const ColumnList& rails,
                                      Words& warnings) {
  ColumnList switches = WithSubject(columns, Subject::kSwitch);
  std::erase_if(switches, [&](const Column& each) {
    const auto may_be_on_it = [&](const Column& rail) { return MayBeOn(rail, each); };
    return !rails.empty() && std::ranges::none_of(rails, may_be_on_it);
  });
  // Beside "Leaf", a column such as "Leaf ASN" or "Storage switch" is no second switch.
  if (!std::ranges::all_of(switches, IsGuessedSwitch)) std::erase_if(switches, IsGuessedSwitch);
  if (switches.size() <= 1) return switches;
  // The switches are paired with all the table's rails, of which --rails may have picked some.
  ColumnList all = rails;
  if (!rails.empty() && rails.size() != switches.size())
    all = CandidateRails(columns, rails[0].heading.subject);
  const auto is_in_all = [&](const Column& rail) { return std::ranges::count(all, rail) != 0; };
  if (all.size() != switches.size() || !std::ranges::all_of(rails, is_in_all))
    return absl::InvalidArgumentError("the columns " + Listed(switches) + " are switches for " +
                                      Count(rails.size(), "rail") +
                                      "; keep one for the node, or one for each rail");
  std::ranges::sort(all, {}, &Column::index);
  if (AreNumberedAlike(all) && AreNumberedAlike(switches)) PairNumbered(all, switches, warnings);
  SIMVERBS_RETURN_IF_ERROR(CheckLinkLayers(all, switches));
  ColumnList paired;
  for (const Column& rail : rails)
    paired.push_back(switches[std::ranges::find(all, rail) - all.begin()]);
  return paired;
}

// Whether the heading of the switches names the column, as "Rail 1 leaf" does "Rail 1 IP", and "IB
// switch" does "ib0". A number alone, as in "Leaf 1", names none.
bool Names(const Column& of_switch, const Column& column) {
  const std::string& topic = of_switch.heading.topic;
  return !topic.empty() && topic[0] != ' ' && (column.heading.topic + " ").starts_with(topic + " ");
}

// No rail may be given the switches whose heading says that they are another's.
absl::Status CheckOwnSwitches(const ColumnList& columns, const ColumnList& rails,
                              const ColumnList& switches) {
  const bool is_shared = switches.size() < rails.size();
  for (size_t i = 0; i < rails.size() && !switches.empty(); ++i) {
    const Column& of_switch = switches[is_shared ? 0 : i];
    if (Names(of_switch, rails[i])) continue;
    const bool names_another = std::ranges::any_of(columns, [&](const Column& other) {
      const bool is_a_network = other.has_addresses || std::ranges::count(rails, other) != 0;
      return is_a_network && other != of_switch && Names(of_switch, other);
    });
    // "Rail 0 switch" may be that of "ib0", but not that of "Rail 1", nor that of several rails.
    const std::string& words = of_switch.heading.rail_words;
    const bool is_of_one_rail =
        !words.empty() && of_switch.heading.topic.find(words + " ") != std::string::npos;
    if (names_another || !MayBeOn(rails[i], of_switch) ||
        (is_of_one_rail && (is_shared || words == rails[i].heading.rail_words)))
      return absl::InvalidArgumentError(
          "the column " + Listed({of_switch}) + " does not seem to hold the switches of " +
          Listed({rails[i]}) +
          "; give each rail its own column of switches, in the order of the "
          "rails, or head the column Switch if they share it");
  }
  return absl::OkStatus();
}

// `unused` are the columns that are neither rails nor switches.
std::optional<Column> NameAmong(const ColumnList& unused, Words& warnings) {
  if (const ColumnList names = WithSubject(unused, Subject::kName); !names.empty()) return names[0];
  for (const Column& column : unused) {
    const Subject subject = column.heading.subject;
    const bool has_names_as_addresses =
        subject == Subject::kAddress && column.index == 0 && column.has_host_names;
    if (subject != Subject::kUnknown && !has_names_as_addresses) continue;
    if (column.has_addresses || (!column.has_host_names && column.index != 0)) continue;
    warnings.push_back("no column is headed Hostname, so the names are taken from " +
                       Listed({column}));
    return column;
  }
  return std::nullopt;
}

// A verdict on "rail 1" would send its reader to the wrong column.
void WarnOfRenumbering(const ColumnList& rails, Words& warnings) {
  for (size_t rail = 0; rail < rails.size(); ++rail) {
    const Heading& heading = rails[rail].heading;
    if (heading.family != "rail" || heading.numbers.size() != 1 || heading.numbers[0] == rail)
      continue;
    warnings.push_back("rails count from 0, so " + Listed({rails[rail]}) +
                       Format(" is reported as rail %zu", rail));
    return;
  }
}

}  // namespace

absl::StatusOr<Columns> ChooseColumns(const Grid& grid, const std::string& rails) {
  Columns chosen;
  ColumnList columns = ColumnsOf(grid, chosen.warnings);
  ReconsiderNetworks(grid, columns);
  ColumnList of_rails;
  ColumnList of_switches;
  SIMVERBS_ASSIGN_OR_RETURN(of_rails, rails.empty() ? RailsByHeading(columns, chosen.warnings)
                                                    : PickedRails(columns, rails));
  SIMVERBS_ASSIGN_OR_RETURN(of_switches, SwitchesOf(columns, of_rails, chosen.warnings));
  SIMVERBS_RETURN_IF_ERROR(CheckOwnSwitches(columns, of_rails, of_switches));
  WarnOfRenumbering(of_rails, chosen.warnings);
  WarnOfGuessedSwitches(of_switches, chosen.warnings);
  ColumnList unused = columns;
  for (const Column& column : of_rails) {
    chosen.rails.push_back(column.index);
    std::erase(unused, column);
  }
  for (const Column& column : of_switches) {
    chosen.switches.push_back(column.index);
    std::erase(unused, column);
  }
  if (const std::optional<Column> name = NameAmong(unused, chosen.warnings)) {
    chosen.name = name->index;
    std::erase(unused, *name);
  } else if (of_rails.empty()) {
    return absl::InvalidArgumentError("expected a column that is headed Hostname or Rail 0");
  }
  if (!unused.empty())
    chosen.warnings.push_back("these columns are left out: " + Listed(unused) +
                              (rails.empty() ? "; --rails picks the rails by their headings" : ""));
  return chosen;
}

}  // namespace simverbs::mesh::hosts
