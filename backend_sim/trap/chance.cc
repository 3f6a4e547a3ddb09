#include "chance.h"

#include <algorithm>
#include <cstring>

#include "call.h"
#include "state.h"

namespace simverbs::trap {

void FillWithRandomBytes(void* out, size_t count) {
  for (size_t at = 0; at < count; at += sizeof(uint64_t)) {
    const uint64_t bits = ThisThread().random.Next();
    std::memcpy(static_cast<char*>(out) + at, &bits, std::min(sizeof bits, count - at));
  }
}

Result PerformChanceCall(Call& call) {
  if (call.number != SYS_getrandom) return std::nullopt;
  // The kernel checks the flags and the buffer.
  const long count = call.Forward();
  if (count > 0) FillWithRandomBytes(call.Get<void*>(0), static_cast<size_t>(count));
  return count;
}

}  // namespace simverbs::trap
