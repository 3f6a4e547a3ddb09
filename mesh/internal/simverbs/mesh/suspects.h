// The fewest causes that explain a table's failures and outliers.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/mesh/table.h"

namespace simverbs::mesh {

struct Suspect {
  enum class Kind {
    kNode,
    kNic,
    kDirection,  // From `node` to `peer`.
    kPair,
    kGroup,  // Its `members` cannot reach the rest.
    kRail,   // With a `peer_rail`, only the way between the two.
    kFabric,
  };

  Kind kind = Kind::kNode;
  // Each is set where it applies.
  std::optional<uint32_t> node{};
  std::optional<uint32_t> rail{};
  std::optional<uint32_t> peer{};
  std::optional<uint32_t> peer_rail{};
  std::vector<uint32_t> members{};

  PairState worst = PairState::kUnreported;
  uint64_t bad_pairs = 0;  // Those that it explains.
  std::string title{};     // "n7 rail 2".
  std::string why{};
  std::vector<std::string> evidence{};
  std::string advice{};
};

// "node", "nic", "direction", "pair", "group", "rail", "fabric".
std::string_view Name(Suspect::Kind kind);

// The table must be finished. The worst come first.
std::vector<Suspect> FindSuspects(const Table& table);

}  // namespace simverbs::mesh
