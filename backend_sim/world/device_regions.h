// The interface's regions of memory that the processor does not touch: dma-bufs, and a GPU's.
#pragma once

#include <memory>

#include "simverbs/core/core.h"
#include "simverbs/memory.h"

namespace simverbs::sim {

class SimBackend;

// As the methods of ProtectionDomain. Any descriptor that can be mapped passes for a dma-buf.
absl::StatusOr<std::unique_ptr<Region>> RegisterDmaBuf(SimBackend& backend, PdHandle pd,
                                                       const DmaBuf& buffer, Access access);
absl::StatusOr<std::unique_ptr<Region>> RegisterDeviceMemory(SimBackend& backend, PdHandle pd,
                                                             DeviceMemory& memory, Access access);

}  // namespace simverbs::sim
