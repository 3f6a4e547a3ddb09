// What the machine can say about why RDMA does not work. Nothing here sends a packet.
#pragma once

#include <span>

#include "simverbs/backend.h"

namespace simverbs::ibverbs {

RouteInfo TraceRoute(const SocketAddress& peer, const std::optional<SocketAddress>& source,
                     std::span<Device* const> devices);

// Why librdmacm opened nothing: EACCES naming a device file, or else ENODEV.
absl::Status ExplainNoDevice(bool have_verbs_devices);

std::optional<uint64_t> MemlockLimit();

}  // namespace simverbs::ibverbs
