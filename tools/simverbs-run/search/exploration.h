// What a search has found, as plain values that its shards can add up; and what that comes to.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "request.h"

namespace simverbs::tools::runner {

// A cause, with its best example.
struct Finding {
  std::string cause{};
  sim::Violation violation{};  // It has the cause's count. Its seed and rules are in `script`.
  search::Preference preference{};
  std::string script{};
  std::string schedule{};  // Empty on the wall clock.
  std::string replay{};
  uint32_t reruns = 0;
  uint32_t came_back = 0;
  search::Evidence evidence{};
  std::vector<scheduler::Step> steps{};
};

struct Exploration {
  std::string description{};  // It is the same for the shards of one search, and only for those.
  std::optional<search::Shard> shard{};
  uint64_t seed = 0;
  bool is_deterministic = false;

  sim::SearchReport totals{};  // Of all violations, with no examples.
  std::map<std::string, search::StrategyScore> by_strategy{};
  std::map<std::string, Finding> findings{};  // By cause.
  bool work_varies = false;                   // Even without any fault.

  uint64_t unsampled = 0;  // Single faults in long loops.
  uint64_t unreached = 0;  // Trials that the budget or a signal left no time for.
  bool interrupted = false;
  std::string lack_of_traffic{};  // What to say first, if the runs without faults moved no data.
  std::string problem{};          // Why there was nothing to search.
  std::set<std::string> notes{};
};

// The findings that count and are new, up to `most`. Each kind gets a place before any gets a
// second, and the commonest come first.
std::vector<const Finding*> Leading(const Exploration& exploration, const Request& request,
                                    size_t most);

// It points into the Exploration.
struct Conclusion {
  bool passed = false;
  sim::SearchReport report{};  // Of the violations that count and are new.
  std::vector<const Finding*> examples{};
  // Hangs and failures that no rerun showed again. They are no violations.
  std::vector<const Finding*> unconfirmed{};
  std::set<std::string> causes{};  // All that count, new or not.
  std::vector<const Finding*> accepted{};
  std::vector<std::string> gone{};  // The baseline's causes that a whole search did not find.
  std::vector<std::string> notes{};
};

Conclusion Conclude(const Exploration& exploration, const Request& request);

}  // namespace simverbs::tools::runner
