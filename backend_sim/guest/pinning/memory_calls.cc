// The functions of libc by which a program lets pages go. Each passes its call on, so a library
// that has patched libc's code for its registration cache, as UCX and libfabric do, still sees it.
//
// Where the call is sure to succeed, the fabric is told first, so that it never finds a hole.
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/shm.h>

#include <algorithm>
#include <atomic>
#include <cstdarg>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "libc/next.h"
#include "pinning/losses.h"

namespace simverbs::preload {
namespace {

using How = sim::LostPages::How;

// The name is missing from older headers.
constexpr int kDiscardEvenIfLocked = 24;

// The constructors of other libraries run before ours. If free or realloc looked up the next
// definition then, it might be inside dlerror, whose memory dlsym frees. So blocks wait in a list,
// each with the address of the next in its first bytes.
std::atomic<void*> early_blocks = nullptr;

bool IsEarly() {
  return next_functions[IndexOfNext("realloc")].load(std::memory_order_relaxed) == nullptr ||
         next_functions[IndexOfNext("free")].load(std::memory_order_relaxed) == nullptr;
}

void FreeLater(void* block) {
  void*& next = *static_cast<void**>(block);
  next = early_blocks.load();
  while (!early_blocks.compare_exchange_weak(next, block)) {
  }
}

void* ReallocateEarly(void* block, size_t bytes) {
  if (block == nullptr) return malloc(bytes);
  void* moved = bytes != 0 ? malloc(bytes) : nullptr;
  if (moved != nullptr) std::memcpy(moved, block, std::min(bytes, malloc_usable_size(block)));
  if (moved != nullptr || bytes == 0) FreeLater(block);
  return moved;
}

[[gnu::constructor]] void FreeEarlyBlocks() {
  FindAllNext();
  void* block = early_blocks.exchange(nullptr);
  while (block != nullptr) SIMVERBS_NEXT(free)(std::exchange(block, *static_cast<void**>(block)));
}

// Tells the trap's report why pages go.
struct Freeing {
  Freeing() { is_freeing = true; }
  ~Freeing() { is_freeing = false; }
};

bool StartsAPage(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % kPageBytes == 0;
}

}  // namespace
}  // namespace simverbs::preload

using namespace simverbs::preload;

extern "C" {

int munmap(void* address, size_t bytes) noexcept {
  if (WatchesPins() && StartsAPage(address))
    NoteLoss(Pages::Around(address, bytes), How::kUnmapped);
  return SIMVERBS_NEXT(munmap)(address, bytes);
}

void* mmap(void* address, size_t bytes, int protection, int flags, int fd, off_t offset) noexcept {
  const bool replaces = (flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) == MAP_FIXED;
  if (replaces && WatchesPins() && StartsAPage(address) &&
      ((flags & MAP_ANONYMOUS) != 0 || fcntl(fd, F_GETFD) >= 0))
    NoteLoss(Pages::Around(address, bytes), How::kMappedOver);
  return SIMVERBS_NEXT(mmap)(address, bytes, protection, flags, fd, offset);
}

SIMVERBS_ALIAS(mmap64, mmap);

void* mremap(void* address, size_t old_bytes, size_t bytes, int flags, ...) noexcept {
  va_list rest;
  va_start(rest, flags);
  void* wanted = (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) != 0 ? va_arg(rest, void*) : nullptr;
  va_end(rest);
  const uint64_t pins = pins_made;
  void* moved = SIMVERBS_NEXT(mremap)(address, old_bytes, bytes, flags, wanted);
  if (moved == MAP_FAILED || !WatchesPins()) return moved;
  Pages lost = Pages::Around(address, old_bytes);
  if (moved == address) lost.start = Pages::Around(address, bytes).end;
  NoteLoss(lost, How::kRemapped, pins);
  if ((flags & MREMAP_FIXED) != 0) NoteLoss(Pages::Around(moved, bytes), How::kRemapped, pins);
  return moved;
}

int madvise(void* address, size_t bytes, int advice) noexcept {
  const uint64_t pins = pins_made;
  const int result = SIMVERBS_NEXT(madvise)(address, bytes, advice);
  if (result != 0 || !WatchesPins()) return result;
  if (advice == MADV_REMOVE) NoteLoss(Pages::Around(address, bytes), How::kDiscarded, pins);
  if (advice == MADV_DONTNEED || advice == MADV_FREE || advice == kDiscardEvenIfLocked)
    NoteDiscardOfPrivatePages(Pages::Around(address, bytes), pins);
  return result;
}

int shmdt(const void* address) noexcept {
  if (WatchesPins()) NoteLossOfMappingAt(address);
  return SIMVERBS_NEXT(shmdt)(address);
}

void free(void* block) noexcept {
  if (block == nullptr) return;
  if (IsEarly()) return FreeLater(block);
  const Freeing freeing;
  if (!WatchesPins()) return SIMVERBS_NEXT(free)(block);
  const FreeWatch watch(block);
  SIMVERBS_NEXT(free)(block);
}

void* realloc(void* block, size_t bytes) noexcept {
  if (IsEarly()) return ReallocateEarly(block, bytes);
  const Freeing freeing;
  if (!WatchesPins()) return SIMVERBS_NEXT(realloc)(block, bytes);
  const FreeWatch watch(block);
  return SIMVERBS_NEXT(realloc)(block, bytes);
}

int malloc_trim(size_t padding) noexcept {
  const Freeing freeing;
  if (!WatchesPins()) return SIMVERBS_NEXT(malloc_trim)(padding);
  const TrimWatch watch;
  return SIMVERBS_NEXT(malloc_trim)(padding);
}

}  // extern "C"
