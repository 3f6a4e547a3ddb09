// --list-devices.
#pragma once

#include "simverbs/backend.h"
#include "tools/rping/options.h"

namespace simverbs::rping {

struct PortListing {
  std::string device{};
  uint8_t port = 0;
  PortInfo info{};
  std::vector<GidEntry> gids{};
};

absl::StatusOr<std::vector<PortListing>> ListPorts(const Options& options);

void PrintPorts(std::span<const PortListing> ports);

}  // namespace simverbs::rping
