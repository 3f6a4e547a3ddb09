#include "device_regions.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <memory>
#include <span>
#include <utility>

#include "sim_backend.h"

namespace simverbs::sim {
namespace {

// Memory that has no use for hints of what comes next.
class CopiedSpace : public AddressSpace {
 public:
  bool ReadPayload(uint64_t address, std::span<std::byte> out, uint64_t ahead) final {
    return Read(address, out, ahead);
  }
};

// Its addresses count from the start of the mapping.
class MappedFile final : public CopiedSpace {
 public:
  explicit MappedFile(std::span<std::byte> mapping) : mapping_(mapping) {}
  ~MappedFile() override { munmap(mapping_.data(), mapping_.size()); }

  bool Read(uint64_t address, std::span<std::byte> out, uint64_t /*ahead*/) override {
    std::ranges::copy(mapping_.subspan(address, out.size()), out.data());
    return true;
  }
  bool Write(uint64_t address, std::span<const std::byte> data, uint64_t /*ahead*/) override {
    std::ranges::copy(data, &mapping_[address]);
    return true;
  }

 private:
  const std::span<std::byte> mapping_;
};

// Its addresses are offsets. It takes its share of the GPU's BAR.
class GpuSpace final : public CopiedSpace {
 public:
  GpuSpace(DeviceMemory& memory, uint64_t& bar_in_use) : memory_(memory), bar_in_use_(bar_in_use) {
    bar_in_use_ += memory_.size();
  }
  ~GpuSpace() override { bar_in_use_ -= memory_.size(); }

  bool Read(uint64_t address, std::span<std::byte> out, uint64_t /*ahead*/) override {
    return memory_.CopyOut(address, out).ok();
  }
  bool Write(uint64_t address, std::span<const std::byte> data, uint64_t /*ahead*/) override {
    return memory_.CopyIn(address, data).ok();
  }

 private:
  DeviceMemory& memory_;
  uint64_t& bar_in_use_;
};

class DeviceRegion final : public Region {
 public:
  DeviceRegion(Core& core, MrHandle handle, const MkeyView& view, Registration registration)
      : Region(registration, view.length, view.iova, view.key, view.rkey,
               RegionRef{static_cast<uint32_t>(handle)}),
        core_(core),
        handle_(handle) {}
  ~DeviceRegion() override { core_.Destroy(handle_); }

  void AwaitWrites() const override { core_.FlushRegion(handle_); }

 private:
  Core& core_;
  const MrHandle handle_;
};

absl::StatusOr<std::unique_ptr<Region>> RegisterIn(Core& core, std::shared_ptr<AddressSpace> space,
                                                   PdHandle pd, const MrSetup& setup, Access access,
                                                   Registration registration) {
  if (Has(access, Access::kBindWindow))
    return ErrnoStatus(EINVAL, "reg_mr of device memory for windows");
  const Made<MrHandle> mr = core.RegisterMrIn(std::move(space), pd, setup, access);
  if (mr.error != 0) return ErrnoStatus(mr.error, "reg_mr of device memory");
  return std::unique_ptr<Region>(
      std::make_unique<DeviceRegion>(core, mr.handle, *core.View(mr.handle), registration));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Region>> RegisterDmaBuf(SimBackend& backend, PdHandle pd,
                                                       const DmaBuf& buffer, Access access) {
  const auto refuse = [](int error) { return ErrnoStatus(error, "reg_dmabuf_mr"); };
  const auto page_bytes = static_cast<uint64_t>(getpagesize());
  const uint64_t into_page = buffer.offset % page_bytes;
  if (!backend.host.nic.dma_buf) return refuse(EOPNOTSUPP);
  if (buffer.iova % page_bytes != into_page) return refuse(EINVAL);
  struct stat file {};
  if (fstat(buffer.fd, &file) != 0) return refuse(EBADF);
  const auto size = static_cast<uint64_t>(file.st_size);
  if (buffer.length == 0 || buffer.offset > size || buffer.length > size - buffer.offset)
    return refuse(EINVAL);

  const size_t bytes = into_page + buffer.length;
  void* mapping =
      mmap(nullptr, bytes, Has(access, Access::kLocalWrite) ? PROT_READ | PROT_WRITE : PROT_READ,
           MAP_SHARED, buffer.fd, static_cast<off_t>(buffer.offset - into_page));
  if (mapping == MAP_FAILED) return refuse(errno == ENODEV ? EINVAL : errno);
  return RegisterIn(
      backend.core,
      std::make_shared<MappedFile>(std::span(static_cast<std::byte*>(mapping), bytes)), pd,
      {into_page, buffer.length, buffer.iova, true}, access, Registration::kDmaBuf);
}

absl::StatusOr<std::unique_ptr<Region>> RegisterDeviceMemory(SimBackend& backend, PdHandle pd,
                                                             DeviceMemory& memory, Access access) {
  const GpuInfo& gpu = memory.gpu();
  if (!backend.device.PathTo(gpu).registration)
    return ErrnoStatus(EOPNOTSUPP, "reg_mr of device memory");
  uint64_t& bar_in_use = backend.bar_bytes_in_use[Name(gpu)];
  if (bar_in_use + memory.size() > gpu.bar_bytes.value_or(UINT64_MAX))
    return ErrnoStatus(ENOMEM, "reg_mr of device memory");
  return RegisterIn(backend.core, std::make_shared<GpuSpace>(memory, bar_in_use), pd,
                    {.length = memory.size(), .is_device_memory = true}, access,
                    Registration::kCopies);
}

}  // namespace simverbs::sim
