// A lossless fabric does not drop what a slow NIC cannot take. It holds that traffic in its
// buffers, and so slows whichever other flows share a link with it at the time. Their pairs are
// scattered around the NIC's switch, and would otherwise be taken for a fault of that switch.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "blame.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"
#include "simverbs/mesh/load_summary.h"

namespace simverbs::mesh {
namespace {

bool IsOnlyNarrow(const Table& table, Nic from, Nic to) {
  return HasARateAndGoodPings(table, from, to) && table.IsNarrow(from, to);
}

// The NICs that never took a good rate under load, if most did.
std::set<Nic> SlowUnderLoad(const Table& table) {
  const std::set<Nic> good = GoodReceivers(table);
  std::set<Nic> slow;
  for (const Intake& intake : table.intakes()) {
    if (!good.contains(intake.nic)) slow.insert(intake.nic);
  }
  if (slow.size() >= good.size()) slow.clear();
  return slow;
}

// The NICs that take a low rate from everyone, where their neighbours and most others do not.
std::vector<Nic> SlowReceivers(const Table& table, const Blame& blame) {
  std::map<Nic, size_t> narrow_pairs;
  std::set<Nic> others;
  table.ForEach([&](Nic from, Nic to, const Cell& cell) {
    if (cell.gbps == 0 || blame.For(from, to)) return;
    if (IsOnlyNarrow(table, from, to)) {
      ++narrow_pairs[to];
    } else if (!IsTroubled(cell)) {
      others.insert(to);
    }
  });
  // A NIC that has turned slow during its pairs has good ones from before that.
  const std::set<Nic> slow_under_load = SlowUnderLoad(table);
  for (const Nic nic : slow_under_load) others.erase(nic);
  std::set<std::optional<uint32_t>> sound_switches;
  std::vector<uint32_t> sound_nics(table.shape().rails);
  for (const Nic nic : others) {
    sound_switches.insert(table.SwitchOf(nic));
    ++sound_nics[nic.rail];
  }
  std::vector<Nic> nics;
  for (const auto& [nic, count] : narrow_pairs) {
    const bool has_enough =
        slow_under_load.contains(nic) || count >= PeersToNameANode(table.shape());
    if (others.contains(nic) || !has_enough) continue;
    if (sound_switches.contains(table.SwitchOf(nic)) &&
        2 * sound_nics[nic.rail] > table.shape().nodes)
      nics.push_back(nic);
  }
  return nics;
}

// A NIC whose link is slower than the senders' pauses nothing itself, but its switch pauses them.
bool IsLossless(const Table& table) {
  return std::ranges::any_of(table.Nics(), [&](Nic nic) {
    return table.nic(nic).is_infiniband ||
           ValueOf(CountersOf(table, nic), Signal::kPausesReceived) != 0;
  });
}

// For each rail, one of the sources whose switches its traffic may cross; its own if it has one.
std::map<uint32_t, Nic> SourcesByRail(const Table& table, const std::vector<Nic>& sources) {
  std::map<uint32_t, Nic> by_rail;
  for (const Nic source : sources) by_rail.emplace(source.rail, source);
  for (const Nic source : sources) {
    for (const Nic nic : table.Nics()) {
      if (table.shape().cross_rail || table.ShareASwitch(nic, source))
        by_rail.emplace(nic.rail, source);
    }
  }
  return by_rail;
}

}  // namespace

void BlameCongestion(const Table& table, Blame& blame) {
  if (!IsLossless(table)) return;
  const std::vector<Nic> sources = SlowReceivers(table, blame);
  if (sources.empty()) return;
  for (const Nic source : sources) blame.OnNic(source);
  const std::map<uint32_t, Nic> sources_by_rail = SourcesByRail(table, sources);

  // Congestion strikes by chance. A NIC that never sends well, or never does well beyond its
  // switch, has a trouble of its own.
  std::set<Nic> good_senders;
  std::set<Nic> good_far_ends;
  table.ForEach([&](Nic from, Nic to, const Cell& cell) {
    if (cell.gbps == 0 || IsTroubled(cell)) return;
    good_senders.insert(from);
    if (!table.ShareASwitch(from, to)) good_far_ends.insert({from, to});
  });
  table.ForEach([&](Nic from, Nic to, const Cell& /*cell*/) {
    const auto source = sources_by_rail.find(from.rail);
    // A pair inside a switch shares no link with another.
    if (source == sources_by_rail.end() || table.ShareASwitch(from, to)) return;
    if (IsOnlyNarrow(table, from, to) && good_senders.contains(from) &&
        good_far_ends.contains(from) && good_far_ends.contains(to))
      blame.PassOn(from, to, source->second);
  });
}

}  // namespace simverbs::mesh
