// A host cannot see which uplink or spine its packets took. What it can see is where bad pairs
// gather: on all that a switch's NICs do, which points at the switch; or only on what leaves the
// switch, and there on no one NIC, which points at its uplinks.
#include <algorithm>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "blame.h"

namespace simverbs::mesh {
namespace {

// The open pairs between two switches, or inside one.
struct Traffic {
  void Add(const Traffic& other) {
    pairs += other.pairs;
    bad += other.bad;
    has_good_path_beside_bad |= other.has_good_path_beside_bad;
    bad_links.insert(other.bad_links.begin(), other.bad_links.end());
  }
  double bad_share() const {
    return pairs != 0 ? static_cast<double>(bad) / static_cast<double>(pairs) : 0;
  }

  uint64_t pairs = 0;
  uint64_t bad = 0;
  bool has_good_path_beside_bad = false;
  std::set<std::pair<uint32_t, uint32_t>> bad_links;  // By their nodes.
};

// Whether it is more than a few bad links, and more than one node's doing.
bool IsWidespread(const Traffic& traffic) {
  constexpr double kLeastShare = 0.05;
  const size_t links = traffic.bad_links.size();
  std::map<uint32_t, size_t> by_node;
  size_t most = 0;
  for (const auto& [one, other] : traffic.bad_links)
    most = std::max({most, ++by_node[one], ++by_node[other]});
  if (traffic.has_good_path_beside_bad) return links >= 2 && most < links;
  return traffic.bad_share() >= kLeastShare && links >= 4 && links - most >= 2 &&
         4 * most <= 3 * links;
}

class SwitchAnalysis {
 public:
  SwitchAnalysis(const Table& table, PairState least, Blame& blame)
      : table_(table), least_(least), blame_(blame) {}

  void Run() {
    BlameWhatHasNoGoodPair();
    std::vector<std::map<uint32_t, Traffic>> traffic = TrafficBySwitch();
    while (const std::optional<uint32_t> worst = WorstSwitch(traffic)) {
      for (const uint32_t blamed : BlameAround(*worst, traffic)) {
        traffic[blamed].clear();
        for (std::map<uint32_t, Traffic>& others : traffic) others.erase(blamed);
      }
    }
  }

 private:
  using Traffics = std::vector<std::map<uint32_t, Traffic>>;

  template <typename Visit>
  void ForEachOpen(Visit visit) const {
    table_.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (cell.state != PairState::kUnreported && table_.SwitchOf(from) && table_.SwitchOf(to) &&
          !blame_.For(from, to))
        visit(from, to, cell);
    });
  }

  // A NIC counts here only if it also fails inside its switch, where no uplink has a part.
  void BlameWhatHasNoGoodPair() {
    std::set<Nic> with_good;
    std::map<Nic, uint64_t> bad;
    std::set<Nic> bad_inside;
    ForEachOpen([&](Nic from, Nic to, const Cell& cell) {
      for (const Nic end : {from, to}) {
        if (cell.state < least_) {
          with_good.insert(end);
          continue;
        }
        ++bad[end];
        if (table_.ShareASwitch(from, to)) bad_inside.insert(end);
      }
    });
    if (with_good.empty()) return;
    std::set<uint32_t> working;
    for (const Nic nic : with_good) working.insert(*table_.SwitchOf(nic));
    for (const Nic nic : bad_inside) {
      if (blame_.Covers(nic) || with_good.contains(nic)) continue;
      if (!working.contains(*table_.SwitchOf(nic))) {
        blame_.OnSwitch(*table_.SwitchOf(nic));
      } else if (bad[nic] > 4) {
        blame_.OnNic(nic);
      }
    }
  }

  Traffics TrafficBySwitch() const {
    Traffics traffic(table_.switches().size());
    ForEachOpen([&](Nic from, Nic to, const Cell& cell) {
      const uint32_t one = *table_.SwitchOf(from);
      const uint32_t other = *table_.SwitchOf(to);
      Traffic& between = traffic[std::min(one, other)][std::max(one, other)];
      ++between.pairs;
      // A switch that loses packets may fail long paths, and only slow the short ones.
      if (one == other ? !IsTroubled(cell) : cell.state < least_) return;
      ++between.bad;
      between.has_good_path_beside_bad |= cell.failed_paths != 0 && cell.failed_paths < cell.paths;
      between.bad_links.insert(std::minmax(from.node, to.node));
    });
    for (uint32_t one = 0; one < traffic.size(); ++one) {
      for (const auto& [other, between] : traffic[one]) {
        if (other > one) traffic[other][one] = between;
      }
    }
    return traffic;
  }

  static Traffic Leaving(const Traffics& traffic, uint32_t index,
                         std::optional<uint32_t> but_for = std::nullopt) {
    Traffic leaving;
    for (const auto& [other, between] : traffic[index]) {
      if (other != index && other != but_for) leaving.Add(between);
    }
    return leaving;
  }

  static std::optional<uint32_t> WorstSwitch(const Traffics& traffic) {
    std::optional<uint32_t> worst;
    double worst_share = 0;
    for (uint32_t index = 0; index < traffic.size(); ++index) {
      const Traffic leaving = Leaving(traffic, index);
      if (leaving.bad_share() <= worst_share || !IsWidespread(leaving)) continue;
      worst = index;
      worst_share = leaving.bad_share();
    }
    return worst;
  }

  static bool IsAsBadInside(Traffics& traffic, uint32_t index) {
    const Traffic& inside = traffic[index][index];
    return inside.bad_links.size() >= 2 &&
           4 * inside.bad_share() >= Leaving(traffic, index).bad_share();
  }

  // Returns the switches that are then explained.
  std::vector<uint32_t> BlameAround(uint32_t worst, Traffics& traffic) {
    std::vector<uint32_t> all = {worst};
    for (const auto& [other, between] : traffic[worst]) {
      if (other != worst) all.push_back(other);
    }
    // With two switches, all that leaves one enters the other.
    if (all.size() == 2 && !IsAsBadInside(traffic, worst) && IsAsBadInside(traffic, all[1]))
      std::swap(worst, all[1]);
    if (IsAsBadInside(traffic, worst)) {
      blame_.OnSwitch(worst);
      return {worst};
    }
    const double share = Leaving(traffic, worst).bad_share();
    const auto is_bad_by_itself = [&](uint32_t other) {
      const Traffic leaving = Leaving(traffic, other, worst);
      return 3 * leaving.bad_share() >= share && IsWidespread(leaving);
    };
    if (all.size() > 2 && !std::all_of(all.begin() + 1, all.end(), is_bad_by_itself)) all = {worst};
    blame_.OnUplinks(all, least_);
    return all;
  }

  const Table& table_;
  const PairState least_;
  Blame& blame_;
};

}  // namespace

void BlameSwitches(const Table& table, PairState least, Blame& blame) {
  if (table.switches().size() >= 2) SwitchAnalysis(table, least, blame).Run();
}

}  // namespace simverbs::mesh
