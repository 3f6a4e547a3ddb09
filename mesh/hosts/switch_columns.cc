// A column of switches goes with the rail that its heading names, or else with the rail that has
// the same place: by the numbers if both kinds have them, and otherwise in the table.
#include <algorithm>
#include <string>

#include "columns.h"
#include "simverbs/mesh/hosts_file.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh::hosts {
namespace {

bool SaysNothingOfItsNetwork(const Column& of_switch) { return of_switch.heading.network.empty(); }

// As "Rail 1 leaf" names "Rail 1 IP", and "IB switch" names "ib0".
bool Names(const Column& of_switch, const Column& column) {
  return column != of_switch && !SaysNothingOfItsNetwork(of_switch) &&
         column.heading.network.starts_with(of_switch.heading.network);
}

// An Ethernet switch has no InfiniBand rail.
bool AreOnOtherLinkLayers(const Column& one, const Column& other) {
  const LinkLayer a = one.heading.link_layer;
  const LinkLayer b = other.heading.link_layer;
  return a != b && a != LinkLayer::kUnsaid && b != LinkLayer::kUnsaid;
}

// Empty unless each rail is named by just one column.
ColumnList ByName(const ColumnList& switches, const ColumnList& rails) {
  ColumnList own;
  for (const Column& rail : rails) {
    const ColumnList found = Where(switches, [&](const Column& each) { return Names(each, rail); });
    if (found.size() != 1) return {};
    own.push_back(found[0]);
  }
  return own;
}

absl::StatusOr<ColumnList> ByPlace(ColumnList switches, const ColumnList& rails,
                                   const ColumnList& columns) {
  if (switches.size() == 1) return ColumnList(std::max<size_t>(rails.size(), 1), switches[0]);
  // --rails may have picked some of the table's rails.
  ColumnList all = Where(columns, [&](const Column& column) {
    return std::ranges::any_of(rails, [&](const Column& rail) {
      return column == rail ||
             (rails.size() < switches.size() && column.heading.words == rail.heading.words);
    });
  });
  // Such as "ToR" and "Leaf", or "Ethernet switch" and "IB switch" for "Rail 0" and "Rail 1".
  const Column& first = switches.front();
  const Column& last = switches.back();
  const bool are_of_two_networks = SaysNothingOfItsNetwork(first)
                                       ? first.heading.words != last.heading.words
                                       : AreOnOtherLinkLayers(first, last);
  if (all.size() != switches.size() ||
      (are_of_two_networks && !AreOnOtherLinkLayers(all.front(), all.back())))
    return absl::InvalidArgumentError("the columns " + Listed(switches) + " are switches for " +
                                      Count(rails.size(), "rail") +
                                      "; keep one for the node, or one for each rail, and only "
                                      "those of the rails' network");
  if (AreCounted(all) && AreCounted(switches)) {
    SortByNumber(all);
    SortByNumber(switches);
  }
  ColumnList paired;
  for (const Column& rail : rails)
    paired.push_back(switches[std::ranges::find(all, rail) - all.begin()]);
  return paired;
}

// In "BMC IP,Switch,ib0", the switch may be the BMC's.
bool FollowsAnotherNetwork(const Column& of_switch, const ColumnList& rails,
                           const ColumnList& columns) {
  const Column* last = nullptr;
  for (const Column& column : columns) {
    if (column.index < of_switch.index && column.has_addresses && !column.is_shared) last = &column;
  }
  return of_switch.heading.numbers.empty() && last != nullptr &&
         std::ranges::count(rails, *last) == 0;
}

bool IsOfAnotherRail(const Column& of_switch, const Column& rail, const ColumnList& columns) {
  if (Names(of_switch, rail)) return false;
  return AreOnOtherLinkLayers(of_switch, rail) ||
         std::ranges::any_of(columns, [&](const Column& other) {
           const bool is_a_network = other.has_addresses || other.heading.subject == Subject::kRail;
           return is_a_network && Names(of_switch, other);
         });
}

}  // namespace

absl::StatusOr<ColumnList> SwitchesOf(const ColumnList& columns, const ColumnList& rails,
                                      Words& warnings) {
  ColumnList switches = WithSubject(columns, Subject::kSwitch);
  if (switches.size() > size_t{2} * kMaxRails)
    return absl::InvalidArgumentError("over the limit of 64 columns of switches");
  if (ColumnList own = ByName(switches, rails); !own.empty()) return own;
  // Beside "Leaf", a column such as "Leaf ASN" or "Storage switch" is no second switch.
  if (std::ranges::any_of(switches, SaysNothingOfItsNetwork))
    switches = Where(switches, SaysNothingOfItsNetwork);
  const auto is_beside_a_rail = [&](const Column& each) {
    return !FollowsAnotherNetwork(each, rails, columns);
  };
  if (std::ranges::any_of(switches, is_beside_a_rail)) switches = Where(switches, is_beside_a_rail);
  if (switches.empty()) return switches;
  if (!SaysNothingOfItsNetwork(switches[0]) || !is_beside_a_rail(switches[0]))
    warnings.push_back("these columns are taken as the switches of the rails: " + Listed(switches));
  absl::StatusOr<ColumnList> paired = ByPlace(switches, rails, columns);
  // "Rail 1 switch" may be that of "ib1", but not that of several rails.
  const std::string& network = switches[0].heading.network;
  const bool is_of_one_rail =
      switches.size() < rails.size() && HasDigit(network) && IsWordForARail(network);
  for (size_t i = 0; paired.ok() && i < rails.size(); ++i) {
    if (!is_of_one_rail && !IsOfAnotherRail((*paired)[i], rails[i], columns)) continue;
    return absl::InvalidArgumentError(
        "the column " + Listed({(*paired)[i]}) + " does not seem to hold the switches of " +
        Listed({rails[i]}) +
        "; give each rail its own column of switches, or head the column Switch if they share it");
  }
  return paired;
}

}  // namespace simverbs::mesh::hosts
