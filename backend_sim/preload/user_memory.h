// What can be known of a program's memory from inside it. Safe on any thread.
#pragma once

#include <cstddef>
#include <string>

namespace simverbs::preload {

// Whether the kernel would pin these bytes.
bool IsMapped(const void* address, size_t bytes, bool for_writing);

// AddressSanitizer cannot see DMA, so we ask it. Empty unless the program has it, and it says that
// some of the bytes are freed or outside their object.
std::string WhyPoisoned(const void* address, size_t bytes);
bool HasAddressSanitizer();

}  // namespace simverbs::preload
