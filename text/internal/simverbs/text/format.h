// printf into a string: the core has no Abseil, and this compiler no std::format.
#pragma once

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <string>

namespace simverbs {

// Cut at 511 bytes.
[[gnu::format(printf, 1, 2)]] inline std::string Format(const char* format, ...) {
  char text[512];
  va_list arguments;
  va_start(arguments, format);
  std::vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return text;
}

// "1 region", "2 regions".
inline std::string Count(uint64_t count, const char* noun) {
  return Format("%" PRIu64 " %s%s", count, noun, count == 1 ? "" : "s");
}

}  // namespace simverbs
