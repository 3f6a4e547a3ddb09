#include "verbs/gpu_memory.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "simverbs/text/format.h"

namespace simverbs::preload {
namespace {

using channel::kGpuBytes;
using channel::kGpuPageBytes;

// One reservation has the program's addresses for each GPU in turn, and then the hidden ones.
constinit std::atomic<uintptr_t> gpu_space_start = 0;
constinit std::atomic<uint64_t> gpu_space_bytes = 0;  // Of each half.

uintptr_t Hidden(uintptr_t address) { return address + gpu_space_bytes; }
uintptr_t StartOfGpu(uint32_t gpu) { return gpu_space_start + gpu * kGpuBytes; }

uint64_t InGpuPages(uint64_t bytes) { return (bytes + kGpuPageBytes - 1) & ~(kGpuPageBytes - 1); }

bool MapHidden(uintptr_t address, uint64_t bytes, int protection) {
  return mmap(reinterpret_cast<void*>(Hidden(address)), InGpuPages(bytes), protection,
              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED, -1, 0) != MAP_FAILED;
}

bool ReserveGpuSpace(uint32_t gpus) {
  constexpr uintptr_t kAlignment = 2 << 20;
  if (gpu_space_bytes != 0) return true;
  void* space = mmap(nullptr, 2 * kGpuBytes * gpus + kAlignment, PROT_NONE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (space == MAP_FAILED) return false;
  gpu_space_start = (reinterpret_cast<uintptr_t>(space) + kAlignment - 1) & ~(kAlignment - 1);
  gpu_space_bytes = gpus * kGpuBytes;
  return true;
}

// All that an exported descriptor holds.
struct Exported {
  static constexpr std::array<char, 16> kMark = {"simverbs gpu"};

  std::array<char, 16> mark = kMark;
  uint64_t allocation = 0;  // Its id.
  GpuRange range{};
};

class Gpus final : public channel::ModelledGpus {
 public:
  std::vector<std::string> BusIds() override { return Session().fabric().gpu_bus_ids; }
  bool HasDmaBuf() override { return Session().fabric().gpus.dma_buf; }

  uint64_t FreeBytes(uint32_t gpu) override {
    const Session session;
    uint64_t bytes = kGpuBytes;
    for (const auto& [address, allocation] : allocations_) {
      if (allocation.gpu == gpu) bytes -= InGpuPages(allocation.bytes);
    }
    return bytes;
  }

  // The first place that fits, so a freed address soon comes back, as it does on a real GPU.
  std::optional<uint64_t> Allocate(uint32_t gpu, uint64_t bytes) override {
    const Session session;
    if (bytes > kGpuBytes || !ReserveGpuSpace(session.fabric().gpus.count)) return std::nullopt;
    uintptr_t address = StartOfGpu(gpu);
    for (auto next = allocations_.lower_bound(address);
         next != allocations_.end() && next->first < address + bytes; ++next)
      address = next->first + InGpuPages(next->second.bytes);
    if (address + bytes > StartOfGpu(gpu + 1) || !MapHidden(address, bytes, PROT_READ | PROT_WRITE))
      return std::nullopt;
    allocations_[address] = {address, bytes, gpu, ++last_id_};
    return address;
  }

  bool Free(uint64_t address) override {
    Session session;
    const auto freed = allocations_.extract(address);
    if (freed.empty()) return false;
    const uint64_t bytes = freed.mapped().bytes;
    const size_t regions = LosePages(session, Pages::Around(Hidden(address), InGpuPages(bytes)),
                                     sim::LostPages::How::kFreedOnGpu);
    if (regions != 0) {
      Report(session, sim::MisuseKind::kInUse,
             "GPU memory is freed while it is registered: call ibv_dereg_mr before cuMemFree");
    }
    MapHidden(address, bytes, PROT_NONE);
    return true;
  }

  std::optional<Allocation> Find(uint64_t address) override {
    const Session session;
    const Allocation* found = AllocationWith({address, 1});
    return found != nullptr ? std::optional(*found) : std::nullopt;
  }

  std::byte* Reach(uint64_t address, uint64_t bytes) override {
    if (!IsGpuAddress(address)) return reinterpret_cast<std::byte*>(address);
    Synchronize();
    const Session session;
    const Allocation* found = AllocationWith({address, bytes});
    if (found == nullptr || address + bytes > found->address + found->bytes) return nullptr;
    return reinterpret_cast<std::byte*>(Hidden(address));
  }

  void Synchronize() override {
    const uintptr_t start = Hidden(gpu_space_start);
    if (!PinnedPartOf({start, start + gpu_space_bytes}).empty())
      Session().AskQuietly(channel::FlushDeviceMemory{});
  }

  int ExportDmaBuf(uint64_t address, uint64_t bytes) override {
    const Session session;
    const Allocation* found = AllocationWith({address, bytes});
    if (found == nullptr || bytes == 0 || (address | bytes) % kPageBytes != 0) return -1;
    const Exported exported{.allocation = found->id, .range = {address, bytes}};
    const int fd = memfd_create("simverbs-gpu", MFD_CLOEXEC);
    if (fd < 0 || pwrite(fd, &exported, sizeof exported, 0) == sizeof exported) return fd;
    close(fd);
    return -1;
  }

  void ReportMisuse(const std::string& text) override {
    Session session;
    Report(session, sim::MisuseKind::kBadCall, text);
  }

  // Null unless all of the range is in the pages of one.
  const Allocation* AllocationWith(GpuRange range) const {
    const auto after = allocations_.upper_bound(range.address);
    if (after == allocations_.begin()) return nullptr;
    const Allocation& allocation = std::prev(after)->second;
    const uint64_t end = allocation.address + InGpuPages(allocation.bytes);
    return range.address < end && range.bytes <= end - range.address ? &allocation : nullptr;
  }

 private:
  static void Report(Session& session, sim::MisuseKind kind, const std::string& text) {
    if (!session.fabric().devices.empty())
      session.Report(session.fabric().devices[0].index, kind, text);
  }

  std::map<uintptr_t, Allocation> allocations_;
  uint64_t last_id_ = 0;
};

// It is never destroyed, because exit handlers free GPU memory.
Gpus& TheGpus() {
  static Gpus& gpus = *new Gpus;
  return gpus;
}

// How much of the BAR the GPU's regions would take with `wanted`. Those that overlap share pages.
uint64_t BarBytesWith(uint32_t gpu, Pages wanted) {
  std::vector<Pages> pins = PinsIn({Hidden(StartOfGpu(gpu)), Hidden(StartOfGpu(gpu + 1))});
  pins.push_back(wanted);
  std::ranges::sort(pins, {}, &Pages::start);
  uint64_t bytes = 0;
  uintptr_t counted_to = 0;
  for (const Pages pin : pins) {
    const uintptr_t start = std::max(counted_to, pin.start & ~(kGpuPageBytes - 1));
    counted_to = std::max(counted_to, InGpuPages(pin.end));
    bytes += counted_to - start;
  }
  return bytes;
}

}  // namespace

bool IsGpuAddress(uintptr_t address) { return address - gpu_space_start < gpu_space_bytes; }

std::optional<GpuRange> GpuRangeOf(int fd) {
  Exported exported;
  if (gpu_space_bytes == 0 || pread(fd, &exported, sizeof exported, 0) != sizeof exported ||
      exported.mark != Exported::kMark)
    return std::nullopt;
  // What has been freed stands for nothing, even if its address is in use again.
  const Gpus::Allocation* found = TheGpus().AllocationWith(exported.range);
  return found != nullptr && found->id == exported.allocation ? exported.range : GpuRange{};
}

int ReachForAdapter(Session& session, sim::DeviceIndex device, GpuRange range, uint64_t& hidden) {
  const Gpus::Allocation* found = TheGpus().AllocationWith(range);
  if (found == nullptr) {
    return session.Report(device, sim::MisuseKind::kBadCall,
                          "a region of GPU memory is not within one live allocation", EFAULT);
  }
  hidden = Hidden(range.address);
  const uint64_t bar_bytes = session.fabric().gpus.bar_bytes;
  const uint64_t needed = BarBytesWith(found->gpu, Pages::Around(hidden, range.bytes));
  if (needed <= bar_bytes) return 0;
  return session.Report(device, sim::MisuseKind::kOverrun,
                        Format("the regions on GPU %u would take %" PRIu64
                               " KiB, and its BAR has only %" PRIu64 " KiB",
                               found->gpu, needed / 1024, bar_bytes / 1024),
                        ENOMEM);
}

}  // namespace simverbs::preload

simverbs::channel::ModelledGpus* simverbs_gpus() { return &simverbs::preload::TheGpus(); }
