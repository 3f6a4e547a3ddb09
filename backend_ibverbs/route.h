// The chain from an IP address to an RDMA port, as the kernel has it. Nothing here sends a packet.
#pragma once

#include "connection.h"
#include "simverbs/backend.h"

namespace simverbs::ibverbs {

RouteInfo TraceRoute(const SocketAddress& peer, const std::optional<SocketAddress>& source,
                     DeviceList& devices, CmChannel& cm);

}  // namespace simverbs::ibverbs
