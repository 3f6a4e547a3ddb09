// The form of the mesh's traffic, which the nodes give it and the verdict allows for.
#pragma once

#include <cstdint>

namespace simverbs::mesh {

// Unless --sizes gives others.
inline constexpr uint32_t kLargestUsualPingBytes = 16 << 10;

// Unless -S gives another size. It is enough to fill any link.
inline constexpr uint32_t kUsualWriteBytes = 64 << 10;

// A flow of the load has several connections, so that ECMP spreads it, and so that DCQCN, which
// slows each by itself, does not hide whether PFC works.
inline constexpr uint32_t kConnectionsOfAFlow = 8;
inline constexpr uint32_t kConnectionsToATarget = 96;

}  // namespace simverbs::mesh
