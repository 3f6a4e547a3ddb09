// The suspects so far, and which of them explains a pair.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "simverbs/mesh/suspects.h"

namespace simverbs::mesh {

inline bool IsTroubled(const Cell& cell) { return cell.state >= PairState::kOutlier; }

// With so many of its peers in trouble, a NIC or a node is likelier than a cause for each. Two may
// be bad paths that meet by chance, unless there are hardly any other paths.
inline size_t PeersToNameANode(const Shape& shape) { return shape.nodes <= 5 ? 2 : 3; }

// Whether the pair has a rate, and its pings were neither failed, held up nor slow.
bool HasARateAndGoodPings(const Table& table, Nic from, Nic to);

// Which way the link between two NICs is broken, as far as the probes of both show it.
enum class Way { kUnknown, kForward, kBack };
Way BrokenWay(const Table& table, Nic from, Nic to);

// The suspect for the uplinks of one switch, of either of two, or of more.
Suspect UplinksOf(const std::vector<uint32_t>& switches);

// The suspect for a NIC, which is its node if that has no other.
Suspect NicOrItsNode(const Shape& shape, Nic nic);
bool AreTheSamePart(const Suspect& one, const Suspect& other);
// Whether the pair's packets pass the part. It is false for a path.
bool Crosses(const Table& table, const Suspect& part, Nic from, Nic to);

class Blame {
 public:
  explicit Blame(const Table& table);

  // Each adds a suspect, which explains the pairs that no earlier one does.
  void OnNode(uint32_t node);
  void OnNic(Nic nic);
  // Rails that are blamed for outliers explain no failure.
  void OnRails(const std::vector<uint32_t>& rails, PairState least);
  // The part explains only those pairs, so that it hides no part that is slow for another reason.
  void OnLosses(const Suspect& part, const std::set<std::pair<Nic, Nic>>& pairs);
  void OnWaysBetween(const std::vector<std::pair<uint32_t, uint32_t>>& rails);
  void OnGroup(const std::vector<uint32_t>& members, uint32_t rail);
  // Each of `rails` has that of the node which comes first in the file, and then the other's.
  void OnLink(Suspect suspect, std::set<std::pair<uint32_t, uint32_t>> rails);
  void OnSwitch(uint32_t index);
  // It explains the pairs that leave those switches, but for troubled ones milder than `least`.
  void OnUplinks(const std::vector<uint32_t>& switches, PairState least);
  // The NIC's trouble is that of another, which is a suspect.
  void PassOn(Nic victim, Nic culprit);
  // The same for one pair.
  void PassOn(Nic from, Nic to, Nic culprit) { culprits_[{from, to}] = culprit; }

  // The place of the suspect among `suspects`; nothing if the pair is unexplained.
  std::optional<size_t> For(Nic from, Nic to) const;
  // The same, but a good pair also counts for a lossy part that it crossed unharmed.
  std::optional<size_t> CountedFor(Nic from, Nic to) const;
  bool Covers(Nic nic) const {
    const std::optional<uint32_t> own_switch = table_.SwitchOf(nic);
    return (own_switch && by_switch_[*own_switch]) || by_node_[nic.node] || by_rail_[nic.rail] ||
           by_nic_[PlaceOf(nic)];
  }

  std::vector<Suspect> suspects;

 private:
  using Place = std::optional<size_t>;

  struct Uplink {
    Place place;
    PairState least = PairState::kFailed;
  };

  struct Link {
    size_t place = 0;
    std::set<std::pair<uint32_t, uint32_t>> rails;
  };

  Place OfNicOrItsNode(Nic nic) const {
    return by_node_[nic.node] ? by_node_[nic.node] : by_nic_[PlaceOf(nic)];
  }
  Place OfSwitchAt(Nic end, Nic other, const Cell& cell) const;
  // A part that is a suspect for its losses keeps that place.
  size_t Add(Suspect suspect);
  size_t PlaceOf(Nic nic) const { return size_t{nic.node} * shape_.rails + nic.rail; }

  const Table& table_;
  const Shape shape_;
  std::vector<Place> by_node_;
  std::vector<Place> by_nic_;
  std::vector<Place> by_rail_;
  std::vector<bool> is_rail_only_slow_;
  std::vector<Place> by_rail_pair_;
  std::vector<Place> by_group_;  // For each NIC.
  std::vector<Place> by_switch_;
  std::vector<Uplink> by_uplink_;
  std::map<std::pair<uint32_t, uint32_t>, Link> by_link_;
  std::map<std::pair<Nic, Nic>, size_t> by_loss_;
  std::vector<size_t> lossy_parts_;
  std::map<std::pair<Nic, Nic>, Nic> culprits_;
};

// congestion_blame.cc: blames the NICs that take a low rate from everyone, also for the other pairs
// that they hold up.
void BlameCongestion(const Table& table, Blame& blame);

// blockage_blame.cc: blames a NIC that has stopped taking packets for the NICs that it has blocked.
void BlameBlockages(const Table& table, Blame& blame);

// switch_blame.cc: blames the switches and uplinks that explain pairs of `least` or worse, and on
// the way the NICs that would otherwise be taken for those.
void BlameSwitches(const Table& table, PairState least, Blame& blame);

}  // namespace simverbs::mesh
