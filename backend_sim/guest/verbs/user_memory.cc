#include "verbs/user_memory.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>
#include <string>
#include <vector>

#include "simverbs/text/format.h"

namespace simverbs::preload {
namespace {

// Up to this size the pages are faulted in, as a real registration does. Beyond it that could take
// memory which the program never meant to use.
constexpr size_t kMostBytesPopulated = size_t{16} << 20;

bool MapsShow(uintptr_t next, uintptr_t end, bool for_writing) {
  const std::vector<Mapping> mappings = MappingsIn(next, end);
  if (mappings.empty()) {
    const uintptr_t page = next & ~static_cast<uintptr_t>(getpagesize() - 1);
    return msync(reinterpret_cast<void*>(page), end - page, MS_ASYNC) == 0;
  }
  for (const Mapping& mapping : mappings) {
    if (mapping.start > next || !mapping.is_readable || (for_writing && !mapping.is_writable))
      return false;
    next = mapping.end;
  }
  return next >= end;
}

using FindPoison = void* (*)(void* address, size_t bytes);

FindPoison PoisonFinder() {
  static const auto finder =
      reinterpret_cast<FindPoison>(dlsym(RTLD_DEFAULT, "__asan_region_is_poisoned"));
  return finder;
}

// Looked up at the start, because dlsym must not be called under a Session.
[[gnu::constructor]] void LookForAddressSanitizer() {
  if (PoisonFinder() == nullptr) dlerror();
}

}  // namespace

std::vector<Mapping> MappingsIn(uintptr_t start, uintptr_t end) {
  std::vector<Mapping> mappings;
  std::ifstream maps("/proc/thread-self/maps");
  // Lines are in order of address: "7f00-7f40 rw-p ...".
  for (std::string line; std::getline(maps, line);) {
    char* rest = nullptr;
    const uintptr_t first = std::strtoull(line.c_str(), &rest, 16);
    const uintptr_t last = std::strtoull(rest + 1, &rest, 16);
    if (first >= end) break;
    if (last > start)
      mappings.push_back({first, last, rest[1] == 'r', rest[2] == 'w', rest[4] == 's'});
  }
  return mappings;
}

bool IsMapped(const void* address, size_t bytes, bool for_writing) {
  const auto start = reinterpret_cast<uintptr_t>(address);
  const uintptr_t end = start + bytes;
  if (end < start) return false;
  if (bytes == 0) return true;
  const uintptr_t page = start & ~static_cast<uintptr_t>(getpagesize() - 1);
  // A refusal may also mean a kernel older than 5.14, so the map has the last word.
  if (bytes <= kMostBytesPopulated &&
      madvise(reinterpret_cast<void*>(page), end - page,
              for_writing ? MADV_POPULATE_WRITE : MADV_POPULATE_READ) == 0)
    return true;
  return MapsShow(start, end, for_writing);
}

bool HasAddressSanitizer() { return PoisonFinder() != nullptr; }

std::string WhyPoisoned(const void* address, size_t bytes) {
  const void* first =
      HasAddressSanitizer() ? PoisonFinder()(const_cast<void*>(address), bytes) : nullptr;
  if (first == nullptr) return "";
  return Format(
      "covers memory that AddressSanitizer has poisoned, from byte %td on: it is freed, or past "
      "the end of its object",
      static_cast<const char*>(first) - static_cast<const char*>(address));
}

}  // namespace simverbs::preload
