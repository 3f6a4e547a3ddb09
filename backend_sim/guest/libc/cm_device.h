// /dev/infiniband/rdma_cm. The real librdmacm opens it, and writes its commands to it.
#pragma once

#include <string_view>

#include "libc/descriptors.h"

namespace simverbs::preload {

inline constexpr std::string_view kCmDevicePath = "/dev/infiniband/rdma_cm";

// As open(2).
int OpenCmDevice(int flags);
// As write(2), to the descriptor `fd`, which is `device`.
ssize_t WriteCmDevice(int fd, const SimulatedFile& device, const void* command, size_t bytes);

}  // namespace simverbs::preload
