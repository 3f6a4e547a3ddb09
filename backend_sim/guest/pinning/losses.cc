#include "pinning/losses.h"

#include <malloc.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <vector>

#include "verbs/user_memory.h"

// The break, which libc keeps up to date.
extern "C" void* __curbrk;

namespace simverbs::preload {
namespace {

using How = sim::LostPages::How;

enum class PageState { kUnmapped, kAbsent, kResident };

PageState StateOf(uintptr_t page) {
  const int error = errno;
  unsigned char flags = 0;
  const bool is_mapped =
      mincore(reinterpret_cast<void*>(page), kPageBytes, &flags) == 0 || errno != ENOMEM;
  errno = error;
  if (!is_mapped) return PageState::kUnmapped;
  return (flags & 1) != 0 ? PageState::kResident : PageState::kAbsent;
}

// The run of pages at the end of `pages` that are in the state of the last.
Pages TailOf(Pages pages, PageState state) {
  uintptr_t low = pages.start;
  uintptr_t high = pages.end - kPageBytes;
  while (low < high) {
    const uintptr_t middle = low + (high - low) / kPageBytes / 2 * kPageBytes;
    if (StateOf(middle) == state) {
      high = middle;
    } else {
      low = middle + kPageBytes;
    }
  }
  return {low, pages.end};
}

// A flag for each page, or none if some are not mapped.
std::vector<unsigned char> ResidenceOf(Pages pages) {
  const int error = errno;
  std::vector<unsigned char> flags((pages.end - pages.start) / kPageBytes);
  if (mincore(reinterpret_cast<void*>(pages.start), pages.end - pages.start, flags.data()) != 0)
    flags.clear();
  errno = error;
  return flags;
}

// Calls `act` under a Session, if any of the pages is pinned.
template <typename Act>
void IfPinned(Pages pages, Act act) {
  if (pages.empty() || PinnedPartOf(pages).empty()) return;
  const int error = errno;
  {
    Session session;
    act(session);
  }
  errno = error;
}

}  // namespace

void NoteLoss(Pages pages, How how, uint64_t pins) {
  IfPinned(pages, [&](Session& session) { LosePages(session, pages, how, pins); });
}

void NoteDiscardOfPrivatePages(Pages pages, uint64_t pins) {
  IfPinned(pages, [&](Session& session) {
    for (const Mapping& mapping : MappingsIn(pages.start, pages.end)) {
      const Pages part{std::max(mapping.start, pages.start), std::min(mapping.end, pages.end)};
      if (!mapping.is_shared) LosePages(session, part, How::kDiscarded, pins);
    }
  });
}

void NoteLossOfMappingAt(const void* address) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  IfPinned({start, UINTPTR_MAX}, [&](Session& session) {
    for (const Mapping& mapping : MappingsIn(start, start + 1)) {
      if (mapping.start == start && mapping.is_shared)
        LosePages(session, {mapping.start, mapping.end}, How::kUnmapped);
    }
  });
}

FreeWatch::FreeWatch(void* block) : break_(reinterpret_cast<uintptr_t>(__curbrk)) {
  const size_t bytes = block != nullptr ? malloc_usable_size(block) : 0;
  // A smaller block is never a mapping of its own.
  if (bytes < kPageBytes / 2) return;
  pinned_ = PinnedPartOf(Pages::Around(block, bytes));
  if (!pinned_.empty())
    last_was_resident_ = StateOf(pinned_.end - kPageBytes) == PageState::kResident;
}

// What goes back is all of a block, or the end of a heap.
FreeWatch::~FreeWatch() {
  if (const auto now = reinterpret_cast<uintptr_t>(__curbrk); now < break_)
    NoteLoss({Pages::Around(now, 0).end, Pages::Around(break_, 0).end}, How::kFreed, pins_);
  if (pinned_.empty()) return;
  const PageState last = StateOf(pinned_.end - kPageBytes);
  if (last == PageState::kUnmapped || (last == PageState::kAbsent && last_was_resident_))
    NoteLoss(TailOf(pinned_, last), How::kFreed, pins_);
}

TrimWatch::TrimWatch() {
  const Session session;
  for (const Pages pages : PinsIn({0, UINTPTR_MAX})) before_.push_back({pages, ResidenceOf(pages)});
}

TrimWatch::~TrimWatch() {
  for (const auto& [pages, before] : before_) {
    const std::vector<unsigned char> after = ResidenceOf(pages);
    Pages run;
    for (size_t i = 0; i < std::min(before.size(), after.size()); ++i) {
      if ((before[i] & 1) == 0 || (after[i] & 1) != 0) continue;
      const uintptr_t page = pages.start + i * kPageBytes;
      if (page != run.end) NoteLoss(std::exchange(run, {page, page}), How::kFreed, pins_);
      run.end += kPageBytes;
    }
    NoteLoss(run, How::kFreed, pins_);
  }
}

}  // namespace simverbs::preload
