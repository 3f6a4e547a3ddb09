#include "simverbs/gpu.h"

#include <cerrno>
#include <string>
#include <string_view>

namespace simverbs {

std::string Name(const GpuInfo& gpu) {
  return (gpu.kind == GpuKind::kCuda ? "cuda:" : "device:") + std::to_string(gpu.index);
}

std::string_view Name(Registration registration) {
  switch (registration) {
    case Registration::kDmaBuf: return "dma-buf";
    case Registration::kPeermem: return "peermem";
    case Registration::kCopies: return "copies";
    default: return "host memory";
  }
}

absl::StatusOr<int> DeviceMemory::ExportDmaBuf() {
  return ErrnoStatus(EOPNOTSUPP, "dma-buf export");
}

absl::Status DeviceMemory::CheckBounds(uint64_t offset, uint64_t bytes) const {
  if (offset <= size_ && bytes <= size_ - offset) return absl::OkStatus();
  return ErrnoStatus(EINVAL, "a copy past the end of device memory");
}

}  // namespace simverbs
