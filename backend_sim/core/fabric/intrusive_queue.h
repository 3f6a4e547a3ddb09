// A first-in, first-out queue of objects that have a `next` pointer. It owns none of them, and
// allocates nothing.
#pragma once

#include <utility>

#include "simverbs/core/check.h"

namespace simverbs::sim {

template <typename T>
class IntrusiveQueue {
 public:
  bool empty() const { return first_ == nullptr; }
  T* first() const { return first_; }

  void Push(T& item) {
    item.next = nullptr;
    (empty() ? first_ : last_->next) = &item;
    last_ = &item;
  }

  T& Pop() {
    T& item = *first_;
    first_ = std::exchange(item.next, nullptr);
    return item;
  }

  void Remove(T& item) {
    T* previous = nullptr;
    for (T* at = first_; at != &item; at = at->next) {
      SIMVERBS_CHECK(at != nullptr);
      previous = at;
    }
    (previous == nullptr ? first_ : previous->next) = item.next;
    if (last_ == &item) last_ = previous;
  }

 private:
  T* first_ = nullptr;
  T* last_ = nullptr;
};

}  // namespace simverbs::sim
