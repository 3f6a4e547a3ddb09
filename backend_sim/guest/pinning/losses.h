// Works out which pinned pages a call of libc's has let go, and tells the fabric. Safe on any
// thread that is not in our own code. None of it changes errno.
#pragma once

#include <cstdint>
#include <vector>

#include "pinning/pins.h"

namespace simverbs::preload {

// Whether a call of the program's needs watching at all.
[[gnu::always_inline]] inline bool WatchesPins() {
  return pins_made.load(std::memory_order_relaxed) != 0 && !inside_simverbs &&
         !trap_watches_pins.load(std::memory_order_relaxed);
}

// `pins` is pins_made from before the call, since another thread may have mapped and registered new
// pages there by now.
void NoteLoss(Pages pages, sim::LostPages::How how, uint64_t pins = UINT64_MAX);
// For madvise, which leaves the pages of a shared mapping in it.
void NoteDiscardOfPrivatePages(Pages pages, uint64_t pins);
// For shmdt.
void NoteLossOfMappingAt(const void* address);

// It stands around a call that frees `block`, which may be null. An allocator keeps most of what is
// freed, and a region there is still good. It gives pages back by calls that bypass us, so this
// looks at the break, and asks the kernel about the block's pages.
class FreeWatch {
 public:
  explicit FreeWatch(void* block);
  FreeWatch(const FreeWatch&) = delete;
  FreeWatch& operator=(const FreeWatch&) = delete;
  ~FreeWatch();

 private:
  const uint64_t pins_ = pins_made;
  const uintptr_t break_;
  Pages pinned_;  // Those of the block.
  bool last_was_resident_ = false;
};

// The same around malloc_trim, which may discard any free page.
class TrimWatch {
 public:
  TrimWatch();
  TrimWatch(const TrimWatch&) = delete;
  TrimWatch& operator=(const TrimWatch&) = delete;
  ~TrimWatch();

 private:
  struct Pinned {
    Pages pages;
    std::vector<unsigned char> resident;
  };

  const uint64_t pins_ = pins_made;
  const FreeWatch break_watch_{nullptr};
  std::vector<Pinned> before_;
};

}  // namespace simverbs::preload
