// Notices when a node does nothing for a while during the steps of the load, as a frozen host does.
// It needs a thread that is idle meanwhile, because the load's own may be held up by control verbs.
#pragma once

#include <algorithm>

#include "simverbs/task.h"

namespace simverbs::mesh {

// From the start of the load's first step to the end of its last.
struct LoadSpan {
  Time start{};
  Time end{};
};

class StandstillWatch {
 public:
  // Until `now` the thread may have had work of its own.
  StandstillWatch(LoadSpan span, Duration step, Time now)
      : step_(step), end_(span.end), due_(std::max(span.start, now)) {}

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
