// --explore: runs the programs without faults, then with each fault of a plan, and then checks and
// shrinks one finding for each cause.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "search/judge.h"

namespace simverbs::tools::runner {

struct Example {
  Trial trial{};          // With the fewest rules that show it.
  Judgement judgement{};  // Its violation has the count of its cause.
  uint32_t reruns = 0;
  uint32_t came_back = 0;
};

struct Exploration {
  bool passed() const { return report.violations == 0 && !interrupted && problem.empty(); }

  sim::SearchReport report{};
  std::vector<Example> examples{};  // The report's, with all that is known of them.
  // Hangs and failures that no rerun showed again, as a busy machine can cause. They are no
  // violations.
  std::vector<Example> unconfirmed{};

  uint64_t unsampled = 0;  // Single faults in long loops.
  uint64_t unreached = 0;  // Trials that the budget or a signal left no time for.
  bool interrupted = false;
  std::string lack_of_traffic{};  // What to say first, if the runs without faults moved no data.
  std::string problem{};          // Why there was nothing to search.
  std::vector<std::string> notes{};
};

// It fails if runs cannot be started, or if the filters leave nothing to do.
absl::StatusOr<Exploration> Explore(const Request& request);

}  // namespace simverbs::tools::runner
