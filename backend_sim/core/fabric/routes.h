// From a path to the host at its far end.
#pragma once

#include <cstdint>

#include "hca/host.h"

namespace simverbs::sim {

inline constexpr uint16_t kFirstMulticastLid = 0xc000;

// An IPv6 or InfiniBand multicast GID, or an IPv4 multicast address mapped into one.
bool IsMulticast(const Gid& gid);

// Subnets are /24 and /64.
bool SameSubnet(const Gid& a, const Gid& b);

// 0 if `host` can use `path`; otherwise reports why not, as a failure of `what`.
int CheckPath(const Host& host, const Path& path, const char* what);
// `path` must have passed CheckPath.
Route FindRoute(const Host& source, const Path& path);
// The way back to the sender of `packet`.
Route ReverseRoute(const Packet& packet);

}  // namespace simverbs::sim
