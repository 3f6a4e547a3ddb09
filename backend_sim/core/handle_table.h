// Owns objects of one type and names them by handles that go stale: a slot and its generation.
// Objects never move.
#pragma once

#include <cassert>
#include <cstdint>
#include <memory>
#include <vector>

namespace simverbs::sim {

using Handle = uint32_t;  // 0 is no object.

inline constexpr uint32_t kSlotBits = 20;
constexpr uint32_t SlotOf(Handle handle) { return handle & ((1U << kSlotBits) - 1); }
constexpr uint32_t GenerationOf(Handle handle) { return handle >> kSlotBits; }

template <typename T>
class HandleTable {
 public:
  // A little under 2^20, so that a slot plus the reserved QP numbers still fits in 20 bits.
  static constexpr uint32_t kCapacity = 1'048'000;

  bool full() const { return free_.empty() && slots_.size() == kCapacity; }

  T& Create() {
    assert(!full());
    Handle handle = 0;
    if (free_.empty()) {
      handle = static_cast<Handle>(slots_.size()) | 1U << kSlotBits;
      slots_.emplace_back();
    } else {
      handle = free_.back() + (1U << kSlotBits);
      if (GenerationOf(handle) == 0) handle += 1U << kSlotBits;
      free_.pop_back();
    }
    T& object = *(slots_[SlotOf(handle)] = std::make_unique<T>());
    object.handle = handle;
    return object;
  }

  void Destroy(T& object) {
    const Handle handle = object.handle;
    free_.push_back(handle);
    slots_[SlotOf(handle)].reset();
  }

  T* AtSlot(uint32_t slot) const { return slot < slots_.size() ? slots_[slot].get() : nullptr; }

  T* Find(Handle handle) const {
    T* object = AtSlot(SlotOf(handle));
    return object != nullptr && object->handle == handle ? object : nullptr;
  }

  // In slot order. `visit` must not create objects.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& slot : slots_) {
      if (slot != nullptr) visit(*slot);
    }
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
  std::vector<Handle> free_;
};

}  // namespace simverbs::sim
