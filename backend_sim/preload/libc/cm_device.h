// /dev/infiniband/rdma_cm. The real librdmacm opens it, and writes its commands to it.
#pragma once

#include <string_view>

namespace simverbs::preload {

inline constexpr std::string_view kCmDevicePath = "/dev/infiniband/rdma_cm";

// As open(2).
int OpenCmDevice(int flags);
// Safe anywhere, and quick.
bool IsCmDevice(int fd);

}  // namespace simverbs::preload
