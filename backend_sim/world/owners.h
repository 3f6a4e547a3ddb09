// Which object of the interface stands for each of the core's, so that events find their way.
#pragma once

#include <vector>

#include "simverbs/core/handles.h"

namespace simverbs::sim {

template <typename Handle, typename Owner>
class Owners {
 public:
  // Null takes the owner away.
  void Set(Handle handle, Owner* owner) {
    if (SlotOf(handle) >= owners_.size()) owners_.resize(SlotOf(handle) + 1);
    owners_[SlotOf(handle)] = owner;
  }

  Owner* Of(Handle handle) const {
    return SlotOf(handle) < owners_.size() ? owners_[SlotOf(handle)] : nullptr;
  }

 private:
  std::vector<Owner*> owners_;
};

}  // namespace simverbs::sim
