// The suspects so far, and which of them explains a pair.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <utility>
#include <vector>

#include "simverbs/mesh/suspects.h"

namespace simverbs::mesh {

inline bool IsTroubled(const Cell& cell) { return cell.state >= PairState::kOutlier; }

// Which way the link between two NICs is broken, from the probes of both.
enum class Way { kUnknown, kForward, kBack };
Way BrokenWay(const Table& table, Nic from, Nic to);

class Blame {
 public:
  explicit Blame(const Shape& shape);

  // Each adds a suspect, which explains the pairs that no earlier one does.
  void OnNode(uint32_t node);
  void OnNic(Nic nic);
  void OnRails(const std::vector<uint32_t>& rails);
  void OnWaysBetween(const std::vector<std::pair<uint32_t, uint32_t>>& rails);
  void OnGroup(const std::vector<uint32_t>& members, uint32_t rail);
  void OnLink(Suspect suspect);

  // The place of the suspect among `suspects`; nothing if the pair is unexplained.
  std::optional<size_t> For(Nic from, Nic to) const;
  bool Covers(Nic nic) const {
    return by_node_[nic.node] || by_rail_[nic.rail] || by_nic_[PlaceOf(nic)];
  }

  std::vector<Suspect> suspects;

 private:
  using Place = std::optional<size_t>;

  size_t Add(Suspect suspect);
  size_t PlaceOf(Nic nic) const { return size_t{nic.node} * shape_.rails + nic.rail; }

  const Shape shape_;
  std::vector<Place> by_node_;
  std::vector<Place> by_nic_;
  std::vector<Place> by_rail_;
  std::vector<Place> by_rail_pair_;
  std::vector<Place> by_group_;  // For each NIC.
  std::map<std::pair<uint32_t, uint32_t>, size_t> by_link_;
};

}  // namespace simverbs::mesh
