// Owns objects of one type and names them by handles that go stale: a slot and its generation.
// Objects never move.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "simverbs/core/check.h"
#include "simverbs/core/handles.h"

namespace simverbs::sim {

template <typename T>
class HandleTable {
 public:
  bool full() const { return free_.empty() && slots_.size() == kMaxObjectsOfAKind; }

  T& Create() {
    SIMVERBS_CHECK(!full());
    uint32_t handle = 0;
    if (free_.empty()) {
      handle = static_cast<uint32_t>(slots_.size()) | 1U << kSlotBits;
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
    const uint32_t handle = object.handle;
    SIMVERBS_CHECK(Find(handle) == &object);
    free_.push_back(handle);
    slots_[SlotOf(handle)].reset();
  }

  T* AtSlot(uint32_t slot) const { return slot < slots_.size() ? slots_[slot].get() : nullptr; }

  T* Find(uint32_t handle) const {
    T* object = AtSlot(SlotOf(handle));
    return object != nullptr && object->handle == handle ? object : nullptr;
  }

  // In slot order. `visit` may destroy the object that it is given, and must create none.
  template <typename Visit>
  void ForEach(Visit visit) const {
    for (const auto& slot : slots_) {
      if (slot != nullptr) visit(*slot);
    }
  }

 private:
  std::vector<std::unique_ptr<T>> slots_;
  std::vector<uint32_t> free_;
};

}  // namespace simverbs::sim
