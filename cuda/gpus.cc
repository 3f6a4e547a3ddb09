#include "simverbs/cuda/gpus.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "driver.h"

namespace simverbs::cuda {
namespace {

constexpr uint64_t kGpuPageBytes = 65536;

constexpr uint64_t InWholePages(uint64_t bytes) {
  return (bytes + kGpuPageBytes - 1) & ~(kGpuPageBytes - 1);
}

// Makes a context the thread's for a while, and then leaves the thread as it was.
class InContext {
 public:
  InContext(const Driver& driver, Driver::Context context)
      : driver_(driver), is_pushed_(driver.context_push(context) == 0) {}
  InContext(const InContext&) = delete;
  InContext& operator=(const InContext&) = delete;
  ~InContext() {
    Driver::Context popped = nullptr;
    if (is_pushed_) driver_.context_pop(&popped);
  }

 private:
  const Driver& driver_;
  const bool is_pushed_;
};

// The driver may pack allocations into a page, and only whole ones can be exported. So this is the
// pages within a larger one.
class CudaMemory final : public DeviceMemory {
 public:
  CudaMemory(const Driver& driver, Driver::Context context, const GpuInfo& gpu, uint64_t allocation,
             uint64_t size)
      : DeviceMemory(gpu, InWholePages(allocation), size),
        driver_(driver),
        context_(context),
        allocation_(allocation) {}
  ~CudaMemory() override {
    const InContext current(driver_, context_);
    driver_.mem_free(allocation_);
  }

  absl::Status CopyIn(uint64_t offset, std::span<const std::byte> data) override {
    SIMVERBS_RETURN_IF_ERROR(CheckBounds(offset, data.size()));
    const InContext current(driver_, context_);
    return driver_.Check(driver_.copy_to_device(address() + offset, data.data(), data.size()),
                         "cuMemcpyHtoD");
  }

  absl::Status CopyOut(uint64_t offset, std::span<std::byte> out) override {
    SIMVERBS_RETURN_IF_ERROR(CheckBounds(offset, out.size()));
    const InContext current(driver_, context_);
    return driver_.Check(driver_.copy_to_host(out.data(), address() + offset, out.size()),
                         "cuMemcpyDtoH");
  }

  absl::StatusOr<int> ExportDmaBuf() override {
    constexpr int kDmaBufDescriptor = 1;
    if (!gpu().exports_dma_buf) return DeviceMemory::ExportDmaBuf();
    const InContext current(driver_, context_);
    int fd = -1;
    SIMVERBS_RETURN_IF_ERROR(driver_.Check(
        driver_.get_handle_for_range(&fd, address(), InWholePages(size()), kDmaBufDescriptor, 0),
        "cuMemGetHandleForAddressRange"));
    return fd;
  }

 private:
  const Driver& driver_;
  Driver::Context context_;
  const uint64_t allocation_;
};

// A context takes time and memory, so it is made only for the first allocation.
class CudaGpu final : public Gpu {
 public:
  CudaGpu(const Driver& driver, int device, GpuInfo info)
      : driver_(driver), device_(device), info_(std::move(info)) {}
  ~CudaGpu() override {
    if (context_ != nullptr) driver_.primary_context_release(device_);
  }

  const GpuInfo& info() const override { return info_; }

  absl::StatusOr<std::unique_ptr<DeviceMemory>> Allocate(uint64_t bytes) override {
    constexpr int kSyncMemops = 6;
    if (bytes == 0 || bytes > info_.bytes)
      return ErrnoStatus(bytes == 0 ? EINVAL : ENOMEM, "cuMemAlloc");
    if (context_ == nullptr) {
      SIMVERBS_RETURN_IF_ERROR(driver_.Check(driver_.primary_context_retain(&context_, device_),
                                             "cuDevicePrimaryCtxRetain"));
    }
    const InContext current(driver_, context_);
    uint64_t allocation = 0;
    SIMVERBS_RETURN_IF_ERROR(driver_.Check(
        driver_.mem_alloc(&allocation, InWholePages(bytes) + kGpuPageBytes), "cuMemAlloc"));
    std::unique_ptr<DeviceMemory> memory =
        std::make_unique<CudaMemory>(driver_, context_, info_, allocation, bytes);
    // Without this a small copy may return before it has landed, and a NIC would read stale bytes.
    const unsigned on = 1;
    SIMVERBS_RETURN_IF_ERROR(driver_.Check(
        driver_.pointer_set_attribute(&on, kSyncMemops, allocation), "cuPointerSetAttribute"));
    return memory;
  }

 private:
  const Driver& driver_;
  const int device_;
  const GpuInfo info_;
  Driver::Context context_ = nullptr;
};

// The file has a line for each of the six regions: its first address, its last, and flags. What
// NVIDIA calls BAR1 is the largest. It is region 1, or region 2 where the first has 64 bits.
std::optional<uint64_t> BarBytesOf(const std::string& bus_id) {
  constexpr int kRegions = 6;
  std::ifstream resources("/sys/bus/pci/devices/" + bus_id + "/resource");
  std::optional<uint64_t> largest;
  uint64_t first = 0;
  uint64_t last = 0;
  uint64_t flags = 0;
  for (int region = 0; region < kRegions && resources >> std::hex >> first >> last >> flags;
       ++region) {
    if (last > first) largest = std::max(largest.value_or(0), last - first + 1);
  }
  return largest;
}

absl::StatusOr<std::unique_ptr<Gpu>> OpenGpu(const Driver& driver, int ordinal) {
  constexpr int kDmaBufSupported = 124;
  int device = 0;
  std::array<char, 256> name{};
  std::array<char, 32> bus_id{};
  size_t bytes = 0;
  SIMVERBS_RETURN_IF_ERROR(driver.Check(driver.device_get(&device, ordinal), "cuDeviceGet"));
  SIMVERBS_RETURN_IF_ERROR(driver.Check(
      driver.device_get_name(name.data(), name.size() - 1, device), "cuDeviceGetName"));
  SIMVERBS_RETURN_IF_ERROR(
      driver.Check(driver.device_get_pci_bus_id(bus_id.data(), bus_id.size() - 1, device),
                   "cuDeviceGetPCIBusId"));
  SIMVERBS_RETURN_IF_ERROR(
      driver.Check(driver.device_total_mem(&bytes, device), "cuDeviceTotalMem"));
  // An older driver does not know the attribute, and leaves this at 0.
  int has_dma_buf = 0;
  driver.device_get_attribute(&has_dma_buf, kDmaBufSupported, device);

  GpuInfo info{.index = static_cast<uint32_t>(ordinal),
               .name = name.data(),
               .bus_id = absl::AsciiStrToLower(bus_id.data()),
               .bytes = bytes,
               .exports_dma_buf = has_dma_buf != 0 && driver.get_handle_for_range != nullptr};
  info.bar_bytes = BarBytesOf(info.bus_id);
  return std::unique_ptr<Gpu>(std::make_unique<CudaGpu>(driver, device, std::move(info)));
}

}  // namespace

absl::StatusOr<std::vector<Gpu*>> GpuList::All() {
  const Driver* driver = nullptr;
  SIMVERBS_ASSIGN_OR_RETURN(driver, Driver::Get());
  int count = 0;
  SIMVERBS_RETURN_IF_ERROR(driver->Check(driver->device_get_count(&count), "cuDeviceGetCount"));
  if (count == 0) return ErrnoStatus(ENODEV, "cuDeviceGetCount gave 0");
  std::vector<Gpu*> all;
  for (int ordinal = 0; ordinal < count; ++ordinal) {
    if (gpus_.size() == all.size()) {
      std::unique_ptr<Gpu> gpu;
      SIMVERBS_ASSIGN_OR_RETURN(gpu, OpenGpu(*driver, ordinal));
      gpus_.push_back(std::move(gpu));
    }
    all.push_back(gpus_[ordinal].get());
  }
  return all;
}

}  // namespace simverbs::cuda
