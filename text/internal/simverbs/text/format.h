// printf into a string: the core has no Abseil, and this compiler no std::format.
#pragma once

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <new>
#include <string>

namespace simverbs {

[[gnu::format(printf, 1, 2)]] inline std::string Format(const char* format, ...) {
  char* bytes = nullptr;
  va_list arguments;
  va_start(arguments, format);
  const int size = vasprintf(&bytes, format, arguments);
  va_end(arguments);
  if (size < 0) throw std::bad_alloc();
  const std::unique_ptr<char, void (*)(void*)> owner(bytes, std::free);
  return {bytes, static_cast<size_t>(size)};
}

// "1 region", "2 regions".
inline std::string Count(uint64_t count, const char* noun) {
  return Format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

}  // namespace simverbs
