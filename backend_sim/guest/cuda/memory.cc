// Allocations, copies, and what can be asked about a pointer.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <optional>
#include <vector>

#include "driver.h"

namespace simverbs::libcuda {
namespace {

using Allocation = channel::ModelledGpus::Allocation;

struct Block {
  uint64_t address = 0;
  uint64_t bytes = 0;
  const Context* context = nullptr;
  bool is_on_host = false;  // It is from cuMemAllocHost.
  bool syncs_copies = false;
};

// It is never destroyed, because exit handlers free memory.
struct Blocks {
  std::mutex mutex;
  std::map<uint64_t, Block> by_address;
};

Blocks& TheBlocks() {
  static Blocks& blocks = *new Blocks;
  return blocks;
}

void Remember(const Block& block) {
  const std::lock_guard lock(TheBlocks().mutex);
  TheBlocks().by_address[block.address] = block;
}

std::optional<Block> BlockAt(uint64_t address) {
  const std::lock_guard lock(TheBlocks().mutex);
  const auto after = TheBlocks().by_address.upper_bound(address);
  if (after == TheBlocks().by_address.begin()) return std::nullopt;
  const Block& block = std::prev(after)->second;
  return address - block.address < block.bytes ? std::optional(block) : std::nullopt;
}

Result Free(uint64_t address, bool is_on_host) {
  if (const Result error = CheckInitialized()) return error;
  if (address == 0) return kSuccess;
  const std::optional<Block> block = BlockAt(address);
  if (!block || block->address != address || block->is_on_host != is_on_host) return kInvalidValue;
  if (const std::lock_guard lock(TheBlocks().mutex); TheBlocks().by_address.erase(address) == 0)
    return kInvalidValue;
  if (!is_on_host) return simverbs_gpus()->Free(address) ? kSuccess : kInvalidValue;
  std::free(reinterpret_cast<void*>(address));
  return kSuccess;
}

uint64_t AddressOf(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

Result Copy(uint64_t to, uint64_t from, size_t bytes) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  if (bytes == 0) return kSuccess;
  std::byte* target = simverbs_gpus()->Reach(to, bytes);
  const std::byte* source = simverbs_gpus()->Reach(from, bytes);
  if (target == nullptr || source == nullptr) return kInvalidValue;
  std::memmove(target, source, bytes);
  return kSuccess;
}

template <typename Element>
Result Fill(uint64_t address, Element value, size_t count) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  if (!BlockAt(address) || address % sizeof value != 0 || count > channel::kGpuBytes)
    return kInvalidValue;
  std::byte* target = simverbs_gpus()->Reach(address, count * sizeof value);
  if (target == nullptr) return kInvalidValue;
  std::fill_n(reinterpret_cast<Element*>(target), count, value);
  return kSuccess;
}

// CUpointer_attribute.
enum PointerAttribute {
  kOwningContext = 1,
  kMemoryType = 2,
  kDevicePointer = 3,
  kSyncMemops = 6,
  kBufferId = 7,
  kIsManaged = 8,
  kDeviceOrdinal = 9,
  kRangeStart = 11,
  kRangeSize = 12,
  kIsGpuDirectCapable = 15,
};

// A block with no context stands for memory that the driver does not know.
Result GiveAttribute(void* place, int attribute, uint64_t address, const Block& block) {
  constexpr uint32_t kHostMemory = 1;
  constexpr uint32_t kDeviceMemory = 2;
  const bool is_known = block.context != nullptr;
  auto* narrow = static_cast<uint32_t*>(place);
  auto* wide = static_cast<uint64_t*>(place);
  switch (attribute) {
    case kOwningContext: return Give(wide, AddressOf(block.context));
    case kMemoryType:
      return is_known ? Give(narrow, block.is_on_host ? kHostMemory : kDeviceMemory)
                      : Give(narrow, 0);
    case kDevicePointer: return Give(wide, is_known ? address : 0);
    case kSyncMemops: return Give(narrow, block.syncs_copies);
    case kBufferId: return Give(wide, simverbs_gpus()->Find(address).value_or(Allocation{}).id);
    case kIsManaged: return Give(narrow, 0);
    case kDeviceOrdinal: return Give(narrow, is_known ? block.context->device : -2);
    case kRangeStart: return Give(wide, block.address);
    case kRangeSize: return Give(wide, block.bytes);
    case kIsGpuDirectCapable: return Give(narrow, is_known && !block.is_on_host);
    default: return kInvalidValue;
  }
}

}  // namespace

void FreeAllOf(const Context& context) {
  std::vector<Block> own;
  {
    const std::lock_guard lock(TheBlocks().mutex);
    for (const auto& [address, block] : TheBlocks().by_address) {
      if (block.context == &context) own.push_back(block);
    }
  }
  for (const Block& block : own) Free(block.address, block.is_on_host);
}

extern "C" {

Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  Give(free, simverbs_gpus()->FreeBytes(context->device));
  Give(total, channel::kGpuBytes);
  return kSuccess;
}

Result cuMemAlloc_v2(uint64_t* made, size_t bytes) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  if (made == nullptr || bytes == 0) return kInvalidValue;
  const std::optional<uint64_t> address = simverbs_gpus()->Allocate(context->device, bytes);
  if (!address) return kOutOfMemory;
  Remember({*address, bytes, context});
  return Give(made, *address);
}

Result cuMemHostAlloc(void** made, size_t bytes, unsigned /*flags*/) {
  Context* context = nullptr;
  if (const Result error = FindCurrent(context)) return error;
  if (made == nullptr || bytes == 0) return kInvalidValue;
  if (posix_memalign(made, 4096, bytes) != 0) return kOutOfMemory;
  Remember({AddressOf(*made), bytes, context, true});
  return kSuccess;
}

Result cuMemAllocHost_v2(void** made, size_t bytes) { return cuMemHostAlloc(made, bytes, 0); }
Result cuMemFree_v2(uint64_t address) { return Free(address, false); }
Result cuMemFreeHost(void* pointer) { return Free(AddressOf(pointer), true); }

Result cuMemcpy(uint64_t to, uint64_t from, size_t bytes) { return Copy(to, from, bytes); }

Result cuMemcpyHtoD_v2(uint64_t to, const void* from, size_t bytes) {
  return BlockAt(to) ? Copy(to, AddressOf(from), bytes) : kInvalidValue;
}

Result cuMemcpyDtoH_v2(void* to, uint64_t from, size_t bytes) {
  return BlockAt(from) ? Copy(AddressOf(to), from, bytes) : kInvalidValue;
}

Result cuMemcpyDtoD_v2(uint64_t to, uint64_t from, size_t bytes) {
  return BlockAt(to) && BlockAt(from) ? Copy(to, from, bytes) : kInvalidValue;
}

Result cuMemcpyAsync(uint64_t to, uint64_t from, size_t bytes, void* /*stream*/) {
  return cuMemcpy(to, from, bytes);
}

Result cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, void* /*stream*/) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}

Result cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, void* /*stream*/) {
  return cuMemcpyDtoH_v2(to, from, bytes);
}

Result cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, void* /*stream*/) {
  return cuMemcpyDtoD_v2(to, from, bytes);
}

Result cuMemsetD8_v2(uint64_t to, uint8_t value, size_t count) { return Fill(to, value, count); }
Result cuMemsetD16_v2(uint64_t to, uint16_t value, size_t count) { return Fill(to, value, count); }
Result cuMemsetD32_v2(uint64_t to, uint32_t value, size_t count) { return Fill(to, value, count); }

Result cuMemGetAddressRange_v2(uint64_t* start, size_t* bytes, uint64_t address) {
  const std::optional<Block> block = BlockAt(address);
  if (!block) return kNotFound;
  Give(start, block->address);
  Give(bytes, block->bytes);
  return kSuccess;
}

Result cuMemGetHandleForAddressRange(void* handle, uint64_t address, size_t bytes, int type,
                                     uint64_t flags) {
  constexpr int kDmaBufDescriptor = 1;
  constexpr uint64_t kThroughPcie = 1;
  if (const Result error = CheckInitialized()) return error;
  if (handle == nullptr || type != kDmaBufDescriptor || flags > kThroughPcie) return kInvalidValue;
  if (!simverbs_gpus()->HasDmaBuf()) return kNotSupported;
  const int fd = simverbs_gpus()->ExportDmaBuf(address, bytes);
  return fd >= 0 ? Give(static_cast<int*>(handle), fd) : kInvalidValue;
}

Result cuPointerGetAttribute(void* place, int attribute, uint64_t address) {
  if (const Result error = CheckInitialized()) return error;
  const std::optional<Block> block = BlockAt(address);
  return block ? GiveAttribute(place, attribute, address, *block) : kInvalidValue;
}

// Unlike the call above, this one succeeds for any pointer.
Result cuPointerGetAttributes(unsigned count, const int* attributes, void** places,
                              uint64_t address) {
  if (const Result error = CheckInitialized()) return error;
  const Block block = BlockAt(address).value_or(Block{});
  for (unsigned i = 0; i < count; ++i) {
    if (const Result error = GiveAttribute(places[i], attributes[i], address, block)) return error;
  }
  return kSuccess;
}

Result cuPointerSetAttribute(const void* value, int attribute, uint64_t address) {
  std::optional<Block> block = BlockAt(address);
  if (!block || attribute != kSyncMemops || value == nullptr) return kInvalidValue;
  block->syncs_copies = *static_cast<const uint8_t*>(value) != 0;
  Remember(*block);
  return kSuccess;
}

}  // extern "C"

}  // namespace simverbs::libcuda
