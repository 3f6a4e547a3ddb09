// Notices when a node does nothing for a while, as a frozen host does. The control verbs of its own
// thread look the same, so that thread must have few to make meanwhile.
#pragma once

#include "simverbs/task.h"

namespace simverbs::mesh {

struct TimeSpan {
  Time start{};
  Time end{};
};

class StandstillWatch {
 public:
  // `step` is the length of a step of the load, or of a bandwidth test.
  StandstillWatch(TimeSpan span, Duration step) : step_(step), end_(span.end), due_(span.start) {}

  // It returns when it is next to be called.
  Time Advance(Time now);
  // The most by which such a call came late, if that was over half a step; otherwise 0.
  Duration longest() const { return longest_; }

 private:
  const Duration step_;
  const Time end_;
  Time due_;
  Duration longest_{};
};

}  // namespace simverbs::mesh
