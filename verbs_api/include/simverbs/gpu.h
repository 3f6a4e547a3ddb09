// GPUs, and memory that the processor cannot touch. The backend owns its GPUs. The caller owns
// their memory, destroys it after its regions and before the backend, and uses it on the backend's
// thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "simverbs/errors.h"

namespace simverbs {

enum class GpuKind {
  kCuda,      // Through libcuda.so.1, which is loaded when it is first asked for.
  kModelled,  // Only the simulator has these.
};

struct GpuInfo {
  GpuKind kind = GpuKind::kCuda;
  uint32_t index = 0;
  std::string name{};
  std::string bus_id{};  // "0000:3b:00.0"; empty if it is on no bus.
  uint64_t bytes = 0;
  // The window through which other devices reach its memory, and so a limit on what is registered.
  std::optional<uint64_t> bar_bytes{};
  bool exports_dma_buf = false;
};

// "cuda:0", "device:1".
std::string Name(const GpuInfo& gpu);

// How a device reaches a region's memory.
enum class Registration {
  kHostMemory,
  kDmaBuf,
  kPeermem,  // By its pointer, through the kernel module nvidia_peermem.
  kCopies,   // The simulator's way, with DeviceMemory's copies.
};

// "host memory", "dma-buf", "peermem", "copies".
std::string_view Name(Registration registration);

// What lies between a device and a GPU.
struct GpuPath {
  // The way of registering that is tried first; nothing if none would work.
  std::optional<Registration> registration{};
  bool device_takes_dma_buf = false;
  // Less is nearer: the hops in the PCI tree, and more to another NUMA node.
  uint32_t distance = 0;
};

class DeviceMemory {
 public:
  DeviceMemory(const DeviceMemory&) = delete;
  DeviceMemory& operator=(const DeviceMemory&) = delete;
  virtual ~DeviceMemory() = default;

  const GpuInfo& gpu() const { return gpu_; }
  // The GPU's own pointer, which starts a page. The processor faults on it.
  uint64_t address() const { return address_; }
  uint64_t size() const { return size_; }

  // Each is over when it returns. EINVAL for bytes beyond the end.
  virtual absl::Status CopyIn(uint64_t offset, std::span<const std::byte> data) = 0;
  virtual absl::Status CopyOut(uint64_t offset, std::span<std::byte> out) = 0;
  // A descriptor for all of it, which the caller closes. EOPNOTSUPP where the driver has none.
  virtual absl::StatusOr<int> ExportDmaBuf();

 protected:
  DeviceMemory(const GpuInfo& gpu, uint64_t address, uint64_t size)
      : gpu_(gpu), address_(address), size_(size) {}

  // OK if those bytes are within it.
  absl::Status CheckBounds(uint64_t offset, uint64_t bytes) const;

 private:
  const GpuInfo& gpu_;
  uint64_t address_;
  uint64_t size_;
};

class Gpu {
 public:
  virtual ~Gpu() = default;

  virtual const GpuInfo& info() const = 0;
  // EINVAL for no bytes, and ENOMEM for too many.
  virtual absl::StatusOr<std::unique_ptr<DeviceMemory>> Allocate(uint64_t bytes) = 0;
};

// Part of a buffer that a driver has exported. The descriptor may be closed once it is registered.
struct DmaBuf {
  int fd = -1;
  uint64_t offset = 0;
  uint64_t length = 0;
  uint64_t iova = 0;  // It must lie as far into its page as `offset` does.
};

}  // namespace simverbs
