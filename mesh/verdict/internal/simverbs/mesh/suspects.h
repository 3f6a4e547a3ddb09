// The fewest causes that explain a table's failures and outliers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

struct IdleFlows;

struct Suspect {
  enum class Kind {
    kNode,
    kNic,
    kDirection,  // From `node` to `peer`.
    kPair,
    kGroup,       // Its `members` cannot reach the rest.
    kLossyGroup,  // Its `members` have all of a few losses.
    kRail,        // With a `peer_rail`, only the way between the two.
    kFabric,
    kSwitch,
    // The ways into and out of `switch_index`. With a `peer_switch` it may be either's, and with
    // neither it is what all switches share.
    kUplink,
  };

  Kind kind = Kind::kNode;
  // Each is set where it applies.
  std::optional<uint32_t> node{};
  std::optional<uint32_t> rail{};
  std::optional<uint32_t> peer{};
  std::optional<uint32_t> peer_rail{};
  std::vector<uint32_t> members{};
  std::optional<uint32_t> switch_index{};  // In Table::switches.
  std::optional<uint32_t> peer_switch{};
  // For a lossy group, the title of the part that may be at fault instead.
  std::string shared_part{};

  PairState worst = PairState::kUnreported;
  uint64_t bad_pairs = 0;  // Those that it explains.
  std::string title{};     // "n7 rail 2".
  std::string why{};
  std::vector<std::string> evidence{};
  std::string advice{};
  std::vector<std::string> causes{};  // Where the evidence shows one: "pause-storm".
};

// "node", "nic", "direction", "pair", "group" for both groups, "rail", "fabric", "switch",
// "uplink".
std::string_view Name(Suspect::Kind kind);

// The table must be finished. The worst come first.
std::vector<Suspect> FindSuspects(const Table& table, const IdleFlows& idle_flows);
// The NICs that it names, or that are on the switch that it names.
std::vector<Nic> NicsOf(const Table& table, const Suspect& suspect);

}  // namespace simverbs::mesh
