// Judges a run with faults, by comparing it with those without.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "search/workers.h"
#include "simverbs/search/plan.h"

namespace simverbs::tools::runner {

// The longest that a fault lasts in a search of whole programs.
inline constexpr Duration kLongestFault = std::chrono::milliseconds(20);

// What the programs do without faults, on one NIC.
struct Norm {
  // The runs must have passed.
  static Norm From(const Request& request, const search::Trial& trial,
                   std::span<const Outcome> runs);

  search::Reference reference{};
  Duration limit{};  // The time that a run with faults may take.
  bool servers_end = true;
  // The bytes that the devices put into the programs' memory; nothing if that varies.
  std::optional<uint64_t> work{};
  bool unreliable = false;          // They use UC or UD, on which a lost packet stays lost.
  std::set<std::string> reports{};  // The checker's, by their causes.
};

// Without a `norm`, only how the processes ended counts, and that on every host.
search::Judgement JudgeTrial(const Request& request, const Norm* norm, const Order& order,
                             const Outcome& outcome);

// Whether a run without faults has passed, and yet done less than the norm.
bool ShowsThatWorkVaries(const Norm& norm, const search::Judgement& judgement,
                         const RunResult& result);

}  // namespace simverbs::tools::runner
