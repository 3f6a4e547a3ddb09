#include "modelled_gpu.h"

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <span>
#include <utility>

namespace simverbs::sim {
namespace {

constexpr uint64_t kGpuBytes = uint64_t{16} << 30;
// No processor maps anything here.
constexpr uint64_t kFirstGpuAddress = 0x4000'0000'0000'0000;

class ModelledMemory final : public DeviceMemory {
 public:
  using Bytes = std::unique_ptr<std::byte, decltype(&std::free)>;

  ModelledMemory(const GpuInfo& gpu, uint64_t address, Bytes bytes, uint64_t size, uint64_t& in_use)
      : DeviceMemory(gpu, address, size), bytes_(std::move(bytes)), in_use_(in_use) {
    in_use_ += size;
  }
  ~ModelledMemory() override { in_use_ -= size(); }

  absl::Status CopyIn(uint64_t offset, std::span<const std::byte> data) override {
    SIMVERBS_RETURN_IF_ERROR(CheckBounds(offset, data.size()));
    std::ranges::copy(data, bytes_.get() + offset);
    return absl::OkStatus();
  }

  absl::Status CopyOut(uint64_t offset, std::span<std::byte> out) override {
    SIMVERBS_RETURN_IF_ERROR(CheckBounds(offset, out.size()));
    std::copy_n(bytes_.get() + offset, out.size(), out.data());
    return absl::OkStatus();
  }

 private:
  const Bytes bytes_;
  uint64_t& in_use_;
};

class ModelledGpu final : public Gpu {
 public:
  explicit ModelledGpu(GpuInfo info) : info_(std::move(info)) {}

  const GpuInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<DeviceMemory>> Allocate(uint64_t size) override {
    if (size == 0) return ErrnoStatus(EINVAL, "allocate no GPU memory");
    ModelledMemory::Bytes bytes(nullptr, &std::free);
    if (size <= kGpuBytes - in_use_) bytes.reset(static_cast<std::byte*>(std::calloc(size, 1)));
    if (bytes == nullptr) return ErrnoStatus(ENOMEM, "allocate GPU memory");
    const uint64_t address = kFirstGpuAddress + allocations_++ * kGpuBytes;
    return std::unique_ptr<DeviceMemory>(
        std::make_unique<ModelledMemory>(info_, address, std::move(bytes), size, in_use_));
  }

 private:
  const GpuInfo info_;
  uint64_t in_use_ = 0;
  uint64_t allocations_ = 0;
};

}  // namespace

std::unique_ptr<Gpu> MakeModelledGpu(const HostConfig& host, uint32_t index) {
  return std::make_unique<ModelledGpu>(
      GpuInfo{.kind = GpuKind::kModelled,
              .index = index,
              .name = "simverbs modelled GPU",
              .bytes = kGpuBytes,
              .bar_bytes = host.gpu_bar_bytes.value_or(kGpuBytes)});
}

}  // namespace simverbs::sim
