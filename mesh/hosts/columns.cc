#include "columns.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "simverbs/errors.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"

namespace simverbs::mesh::hosts {
namespace {

// A column of mistyped addresses is to be refused, and not left out.
bool StartsLikeAnAddress(std::string_view cell) {
  return (absl::ascii_isdigit(cell[0]) && std::ranges::count(cell, '.') >= 3) ||
         HasAddress(std::string(cell.substr(0, cell.find(' '))));
}

// Those that are empty throughout are left out.
ColumnList ColumnsOf(const Grid& grid, Words& warnings) {
  std::vector<std::vector<std::string_view>> cells(grid.header.cells.size());
  for (const Row& row : grid.rows) {
    for (size_t i = 0; i < std::min(row.cells.size(), cells.size()); ++i) {
      if (!row.cells[i].empty()) cells[i].push_back(row.cells[i]);
    }
  }
  ColumnList filled;
  ColumnList empty;
  for (size_t i = 0; i < cells.size(); ++i) {
    Column column{i, ReadHeading(grid.header.cells[i])};
    if (cells[i].empty()) {
      if (!column.heading.text.empty()) empty.push_back(column);
      continue;
    }
    column.has_addresses = std::ranges::any_of(cells[i], StartsLikeAnAddress);
    column.has_letters = std::ranges::any_of(cells[i][0], absl::ascii_isalpha);
    column.is_shared = 2 * std::set(cells[i].begin(), cells[i].end()).size() <= cells[i].size();
    // Rails may be headed by what they are on, as in "Leaf 1".
    if (column.heading.subject == Subject::kSwitch && column.has_addresses && !column.is_shared)
      column.heading.subject = Subject::kUnknown;
    filled.push_back(column);
  }
  if (!empty.empty()) warnings.push_back("these columns are empty, and left out: " + Listed(empty));
  return filled;
}

ColumnList WithHeading(const ColumnList& columns, const std::string& text) {
  return Where(columns, [&](const Column& each) { return IsSameHeading(each.heading.text, text); });
}

absl::StatusOr<ColumnList> PickedRails(const ColumnList& columns, const std::string& list) {
  ColumnList rails;
  for (const std::string& name : Words(absl::StrSplit(list, ','))) {
    const ColumnList found = WithHeading(columns, name);
    if (found.empty())
      return absl::InvalidArgumentError("--rails: no column with cells is headed " + Quote(name) +
                                        "; there are " + Listed(columns));
    if (std::ranges::count(rails, found[0]) != 0)
      return absl::InvalidArgumentError("--rails has " + Quote(name) + " twice");
    rails.insert(rails.end(), found.begin(), found.end());
  }
  return rails;
}

// The columns that could be rails by their cells. Words under "Port" or "HCA" are more often a
// switch's ports or devices than host names, so beside addresses only "ib1" and the like hold
// those.
ColumnList PossibleRails(const ColumnList& columns) {
  std::set<std::string> networks_with_addresses;
  for (const Column& column : columns) {
    const Subject subject = column.heading.subject;
    if (column.has_addresses && (subject == Subject::kRail || subject == Subject::kAddress))
      networks_with_addresses.insert(column.heading.network);
  }
  return Where(columns, [&](const Column& column) {
    const Heading& heading = column.heading;
    if (heading.subject == Subject::kUnknown) return column.has_addresses && !column.is_shared;
    if (heading.subject != Subject::kRail && heading.subject != Subject::kAddress) return false;
    if (column.has_addresses) return true;
    if (!column.has_letters || column.is_shared) return false;
    if (networks_with_addresses.empty()) return true;
    return !heading.numbers.empty() && IsWordForARail(heading.text) &&
           !networks_with_addresses.contains(heading.network);
  });
}

// "IP" beside "ib0" is most often the management network, but it may well be a rail. Of "Rail 0"
// and "Rail 0 subnet", only one is the NIC's own address.
bool AreAmbiguous(const ColumnList& possible) {
  const auto is_bare = [](const Column& column) {
    return column.heading.subject == Subject::kAddress && column.heading.numbers.empty();
  };
  // "IP" and "IP2" are two rails, and "IPv4" and "IPv6" may be one.
  const auto is_unlike_the_first = [&](const Column& column) {
    const Heading& first = possible[0].heading;
    return column.heading.words != first.words ||
           (column.heading.numbers == first.numbers && column.heading.text != first.text);
  };
  if (std::ranges::any_of(possible, is_bare))
    return std::ranges::any_of(possible, is_unlike_the_first);
  for (const Column& rail : WithSubject(possible, Subject::kRail)) {
    const std::string& network = rail.heading.network;
    const auto is_about_it_too = [&](const Column& other) {
      const std::string& more = other.heading.network;
      if (other.heading.text == rail.heading.text || !more.starts_with(network)) return false;
      // "IB" and "IB 2" are two rails.
      return HasDigit(network) || !HasDigit(more);
    };
    if (std::ranges::any_of(possible, is_about_it_too)) return true;
  }
  return false;
}

// Beside a column of names, one of numbers is a count or an index.
ColumnList NameColumns(const ColumnList& columns) {
  ColumnList all = WithSubject(columns, Subject::kName);
  // In the output of squeue, NAME is that of a job.
  if (!WithHeading(all, "NODELIST").empty())
    std::erase_if(all, [](const Column& column) { return SameWord(column.heading.text, "name"); });
  const ColumnList of_words =
      Where(all, [](const Column& column) { return column.has_letters || column.has_addresses; });
  return of_words.empty() ? all : of_words;
}

// Such as "Rail 1" and "Rail 1 (mlx5_0)".
bool IsANumberedRail(const Column& column) {
  const Heading& heading = column.heading;
  return !heading.numbers.empty() &&
         heading.network.starts_with(absl::StrCat("rail ", heading.numbers[0], " "));
}

absl::StatusOr<ColumnList> RailsByHeading(const ColumnList& columns, Words& warnings) {
  const ColumnList possible = PossibleRails(columns);
  if (possible.size() > kMaxRails) return absl::InvalidArgumentError("over the limit of 32 rails");
  if (AreAmbiguous(possible))
    return absl::InvalidArgumentError("the headings do not tell whether " + Listed(possible) +
                                      " are all rails; list the headings of those that are with "
                                      "--rails, as in --rails 'ib0,ib1'");
  ColumnList rails = Where(
      possible, [](const Column& column) { return column.heading.subject != Subject::kUnknown; });
  if (rails.empty()) rails = possible;
  // In "Name,Host" the second is how the node is reached.
  if (const ColumnList names = NameColumns(columns); rails.empty() && names.size() == 2)
    rails = {names[1]};
  if (AreCounted(rails) || std::ranges::all_of(rails, IsANumberedRail)) SortByNumber(rails);
  const auto is_in_doubt = [&](const Column& column) {
    const Heading& heading = column.heading;
    return (heading.subject != Subject::kRail && heading.subject != Subject::kAddress) ||
           heading.words != rails[0].heading.words;
  };
  if (std::ranges::any_of(rails, is_in_doubt))
    warnings.push_back("these columns are taken as the rails: " + Listed(rails) +
                       "; --rails picks others");
  return rails;
}

// `unused` are the columns that are neither rails nor switches.
std::optional<Column> NameAmong(const ColumnList& unused, Words& warnings) {
  if (const ColumnList names = NameColumns(unused); !names.empty()) return names[0];
  const ColumnList others = Where(unused, [](const Column& column) {
    return column.heading.subject != Subject::kOther && !column.has_addresses && !column.is_shared;
  });
  if (others.empty()) return std::nullopt;
  const ColumnList likely = Where(others, [](const Column& column) {
    const Words& words = column.heading.words;
    return !words.empty() &&
           (words[0] == "device" || words[0] == "system" || IsWordForAName(words[0]));
  });
  const Column& name = likely.empty() ? others[0] : likely[0];
  warnings.push_back("no column is headed Hostname, so the names are taken from " + Listed({name}));
  return name;
}

// A verdict on "rail 1" would send its reader to the wrong column.
void WarnOfRenumbering(const ColumnList& rails, Words& warnings) {
  for (size_t rail = 0; rail < rails.size(); ++rail) {
    const Heading& heading = rails[rail].heading;
    if (!heading.network.starts_with("rail ") || heading.numbers.empty() ||
        heading.numbers[0] == rail)
      continue;
    warnings.push_back("rails count from 0, so " + Listed({rails[rail]}) +
                       Format(" is reported as rail %zu", rail));
    return;
  }
}

}  // namespace

std::string Listed(const ColumnList& columns) {
  return absl::StrJoin(columns, ", ", [](std::string* out, const Column& column) {
    const std::string& text = column.heading.text;
    *out += text.empty() ? Format("number %zu", column.index + 1) : Quote(Printable(text));
  });
}

bool AreCounted(const ColumnList& columns) {
  return std::ranges::all_of(columns, [&](const Column& column) {
    return column.heading.numbers.size() == 1 && column.heading.words == columns[0].heading.words;
  });
}

void SortByNumber(ColumnList& columns) {
  std::ranges::sort(columns, [](const Column& a, const Column& b) {
    return std::tie(a.heading.numbers, a.index) < std::tie(b.heading.numbers, b.index);
  });
}

absl::StatusOr<Columns> ChooseColumns(const Grid& grid, const std::string& rails) {
  Columns chosen;
  ColumnList unused = ColumnsOf(grid, chosen.warnings);
  SIMVERBS_ASSIGN_OR_RETURN(chosen.rails, rails.empty() ? RailsByHeading(unused, chosen.warnings)
                                                        : PickedRails(unused, rails));
  WarnOfRenumbering(chosen.rails, chosen.warnings);
  SIMVERBS_ASSIGN_OR_RETURN(chosen.switches, SwitchesOf(unused, chosen.rails, chosen.warnings));
  // A column that all the rails share also serves a cell with several addresses.
  if (chosen.switches.size() > 1 &&
      std::equal(chosen.switches.begin() + 1, chosen.switches.end(), chosen.switches.begin()))
    chosen.switches.resize(1);
  for (const Column& column : chosen.rails) std::erase(unused, column);
  for (const Column& column : chosen.switches) std::erase(unused, column);
  chosen.name = NameAmong(unused, chosen.warnings);
  if (chosen.name) std::erase(unused, *chosen.name);
  if (chosen.name && !WithHeading(unused, chosen.name->heading.text).empty())
    return absl::InvalidArgumentError("two columns are headed " + Listed({*chosen.name}) +
                                      "; give each node a row of its own");
  if (!chosen.name && chosen.rails.empty())
    return absl::InvalidArgumentError("expected a column that is headed Hostname or Rail 0");
  if (!unused.empty())
    chosen.warnings.push_back("these columns are left out: " + Listed(unused) +
                              (rails.empty() ? "; --rails picks the rails by their headings" : ""));
  return chosen;
}

}  // namespace simverbs::mesh::hosts
