// The usual reason why an InfiniBand host has no address that RDMA can use.
#pragma once

#include <string_view>
#include <vector>

#include "simverbs/backend.h"

namespace simverbs::protocol {

inline constexpr std::string_view kIpoibAdvice =
    "On InfiniBand the connection manager finds a port by its IPoIB address, so each port needs "
    "one: run `modprobe ib_ipoib`, give its interface (such as ib0) an address, and use that.";

inline bool HasInfiniBand(Backend& backend) {
  for (Device* device : backend.Devices().value_or(std::vector<Device*>())) {
    for (int port = 1; port <= device->info().ports; ++port) {
      if (device->QueryPort(static_cast<uint8_t>(port)).value_or(PortInfo{}).link_layer ==
          LinkLayer::kInfiniBand)
        return true;
    }
  }
  return false;
}

}  // namespace simverbs::protocol
