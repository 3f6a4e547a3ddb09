// --list-devices.
#pragma once

#include "options.h"
#include "simverbs/backend.h"

namespace simverbs::tools::rping {

struct PortListing {
  std::string_view NameOfType(const GidEntry& gid) const {
    return iwarp ? "iWARP" : Name(gid.type);
  }

  std::string device{};
  uint8_t port = 0;
  bool iwarp = false;
  PortInfo info{};
  std::vector<GidEntry> gids{};
};

absl::StatusOr<std::vector<PortListing>> ListPorts(const Options& options);

void PrintPorts(std::span<const PortListing> ports);

}  // namespace simverbs::tools::rping
