#include "standstill_watch.h"

#include <algorithm>

namespace simverbs::mesh {

Time StandstillWatch::Advance(Time now) {
  if (now < due_) return due_;
  if (now - due_ > step_ / 2) longest_ = std::max(longest_, now - due_);
  due_ = now + step_ / 8;
  if (due_ >= end_) due_ = kNever;
  return due_;
}

}  // namespace simverbs::mesh
