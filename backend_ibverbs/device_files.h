// Why this process cannot use RDMA, from what /sys and /dev hold. Safe on any thread.
#pragma once

#include <cstdint>
#include <optional>

#include "simverbs/errors.h"

namespace simverbs::ibverbs {

// OK if there is a device, and its files may be opened. It opens none.
absl::Status CheckDeviceFiles();
// Why librdmacm could not open its own file, though there is a device.
absl::Status ExplainNoConnectionManager();

// Nothing if there is no limit on this process.
std::optional<uint64_t> MemlockLimit();

}  // namespace simverbs::ibverbs
