// What can be known of a program's memory from inside it. Safe on any thread.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

namespace simverbs::preload {

struct Mapping {
  uintptr_t start = 0;
  uintptr_t end = 0;
  bool is_readable = false;
  bool is_writable = false;
  bool is_shared = false;
};

// Those that have some of the addresses from `start` up to `end`, in order; none without /proc. It
// takes time for each mapping that the process has.
std::vector<Mapping> MappingsIn(uintptr_t start, uintptr_t end);

// Whether the kernel would pin these bytes.
bool IsMapped(const void* address, size_t bytes, bool for_writing);

// AddressSanitizer cannot see DMA, so we ask it. Empty unless the program has it, and it says that
// some of the bytes are freed or outside their object.
std::string WhyPoisoned(const void* address, size_t bytes);
bool HasAddressSanitizer();

}  // namespace simverbs::preload
