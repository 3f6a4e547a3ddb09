// Bit sets with libibverbs' numeric values. Plain values, safe on any thread.
#pragma once

#include <cstdint>
#include <type_traits>

namespace simverbs {

enum class Access : uint32_t {
  kNone = 0,
  kLocalWrite = 1,
  kRemoteWrite = 2,
  kRemoteRead = 4,
  kRemoteAtomic = 8,
  kBindWindow = 16,
  kZeroBased = 32,  // Remote addresses count from the start of a type 2 window.
  // Writes to the region may be seen out of order, until a completion or a write to a region
  // without this flag. A device may ignore it.
  kRelaxedOrdering = 1 << 20,
};

enum class SendFlags : uint32_t {
  kNone = 0,
  kFence = 1,  // Start only once earlier READs and atomics have finished.
  kSignaled = 2,
  kSolicited = 4,
  kInline = 8,  // The payload is SendRequest::inline_data, copied during the post.
};

enum class CompletionFlags : uint32_t { kNone = 0, kGrh = 1, kImmediate = 2, kInvalidated = 8 };

template <typename T>
concept FlagSet =
    std::is_same_v<T, Access> || std::is_same_v<T, SendFlags> || std::is_same_v<T, CompletionFlags>;

template <FlagSet T>
constexpr T operator|(T a, T b) {
  return static_cast<T>(static_cast<uint32_t>(a) | static_cast<uint32_t>(b));
}

// Whether `set` holds every bit of `wanted`.
template <FlagSet T>
constexpr bool Has(T set, T wanted) {
  return (static_cast<uint32_t>(set) & static_cast<uint32_t>(wanted)) ==
         static_cast<uint32_t>(wanted);
}

inline constexpr Access kRemoteAccess =
    Access::kRemoteRead | Access::kRemoteWrite | Access::kRemoteAtomic;

}  // namespace simverbs
