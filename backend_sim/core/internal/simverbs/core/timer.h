// A future event. A timer lives inside the object that it serves and knows its place in the event
// queue, so a cancelled one leaves nothing behind. Cancel it before it is destroyed.
#pragma once

#include <cstdint>
#include <functional>

#include "simverbs/time.h"

namespace simverbs::sim {

struct Timer {
  static constexpr uint32_t kIdle = ~0U;

  // Makes the timer call `Fire` on `*object`: a method, or a function that takes the object.
  template <auto Fire, typename T>
  void Bind(T* object) {
    owner = object;
    fire = [](void* erased) { std::invoke(Fire, *static_cast<T*>(erased)); };
  }

  bool pending() const { return position != kIdle; }
  bool Before(const Timer& other) const {
    return when != other.when ? when < other.when : sequence < other.sequence;
  }

  Time when{};
  uint64_t sequence = 0;
  void (*fire)(void*) = nullptr;
  void* owner = nullptr;
  Timer* next = nullptr;
  uint32_t position = kIdle;
};

}  // namespace simverbs::sim
