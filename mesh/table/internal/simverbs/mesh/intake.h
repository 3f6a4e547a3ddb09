// The flows of the load, by their targets.
#pragma once

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "simverbs/mesh/line.h"

namespace simverbs::mesh {

// By step and NIC.
using Loads = std::map<std::pair<uint32_t, Nic>, LoadResult>;

// What was written to one NIC in one step.
struct Intake {
  double gbps() const;
  bool has_one_sender() const { return senders.size() == 1; }

  uint32_t step = 0;
  Pattern pattern = Pattern::kIncast;
  Nic nic{};
  std::vector<Nic> senders{};
  std::vector<double> rates{};  // In Gb/s, for each sender.
};

// In the order of the steps.
std::vector<Intake> IntakesOf(const Loads& loads);

}  // namespace simverbs::mesh
