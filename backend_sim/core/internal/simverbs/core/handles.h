// How the core's objects are named from outside. A handle is a slot and that slot's generation, so
// it goes stale with its object; 0 names nothing. Plain values, safe on any thread.
#pragma once

#include <cstdint>

namespace simverbs::sim {

// Nodes and devices are never destroyed, and each count from 0.
using NodeIndex = uint32_t;
using DeviceIndex = uint32_t;
inline constexpr DeviceIndex kNoDevice = ~0U;

enum class ProcessHandle : uint32_t {};
enum class ContextHandle : uint32_t {};
enum class PdHandle : uint32_t {};
enum class MrHandle : uint32_t {};
enum class MwHandle : uint32_t {};
enum class CqHandle : uint32_t {};
enum class SrqHandle : uint32_t {};
enum class QpHandle : uint32_t {};
enum class AhHandle : uint32_t {};
enum class XrcdHandle : uint32_t {};
enum class CmIdHandle : uint32_t {};

inline constexpr uint32_t kSlotBits = 20;
// A little under 2^20, so that a slot plus the reserved QP numbers still fits in 20 bits.
inline constexpr uint32_t kMaxObjectsOfAKind = 1'048'000;

template <typename Handle>
constexpr uint32_t SlotOf(Handle handle) {
  return static_cast<uint32_t>(handle) & ((1U << kSlotBits) - 1);
}

constexpr uint32_t GenerationOf(uint32_t handle) { return handle >> kSlotBits; }

// A new object, or the errno of why there is none.
template <typename Handle>
struct Made {
  Handle handle{};
  int error = 0;
};

}  // namespace simverbs::sim
