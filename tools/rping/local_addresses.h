// This machine's own IP addresses, and the one that puts an end on a chosen NIC.
#pragma once

#include <vector>

#include "plan.h"
#include "simverbs/backend.h"

namespace simverbs::tools::rping {

// Those of the interfaces in this network namespace, with the scope of a link-local one.
std::vector<SocketAddress> LocalAddresses();

// Whether the route goes by that device and port.
bool GoesBy(const RouteInfo& route, const DeviceChoice& choice);

// Heeds --device: sets a server's address, or a client's source, to one of that NIC's.
absl::Status PutOnDevice(End& end, Backend& backend);

}  // namespace simverbs::tools::rping
