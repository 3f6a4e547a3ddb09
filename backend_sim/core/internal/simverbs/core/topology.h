// The switches and links that a valid config stands for, and the names that rules call them by. A
// plain value.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/sim/switch.h"

namespace simverbs::sim {

// A part of a switched fabric that a fault can strike.
struct Part {
  enum class Kind : uint8_t { kDevice, kSwitch, kLink };

  bool operator==(const Part&) const = default;

  Kind kind = Kind::kDevice;
  uint32_t index = 0;
};

struct Topology {
  struct Link {
    uint32_t from = 0;
    uint32_t to = 0;
    uint64_t bits_per_second = 0;
  };

  explicit Topology(const SwitchConfig& config);

  // A switch, or a link from either end: "leaf1/spine0" or "spine0/leaf1". Case does not matter.
  std::optional<Part> PartNamed(std::string_view name) const;
  std::optional<uint32_t> SwitchNamed(std::string_view name) const;
  std::string NameOf(Part part) const;
  // Those of the switches, and then those of the links.
  std::vector<std::string> Names() const;

  std::vector<std::string> switches;  // The leaves come first.
  uint32_t leaves = 0;
  std::vector<Link> links;
};

// Spreads so many hosts evenly over the leaves, unless the config says how many each takes. Returns
// why they do not fit; empty if they do.
std::string SpreadHosts(SwitchConfig& config, uint32_t hosts);

}  // namespace simverbs::sim
