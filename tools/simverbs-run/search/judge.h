// Judges a run with faults, by comparing it with those without.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "search/workers.h"
#include "simverbs/faults/catalogue.h"
#include "simverbs/sim/violation.h"

namespace simverbs::tools::runner {

// The longest that a fault lasts in a search of whole programs.
inline constexpr Duration kLongestFault = std::chrono::milliseconds(20);

// What the programs do without faults, on one NIC.
struct Baseline {
  // The runs must have passed.
  static Baseline From(const Request& request, sim::Nic nic, std::span<const Outcome> runs);

  Trial trial{};  // With no rules, and the time that a run with faults may take.
  sim::Census census{};
  // The bytes that the devices put into the programs' memory; nothing if that varies.
  std::optional<uint64_t> work{};
  bool unreliable = false;          // They use UC or UD, on which a lost packet stays lost.
  std::set<std::string> reports{};  // The checker's, by their causes.
};

struct Judgement {
  std::string outcome{};
  std::vector<sim::Rule> fired{};

  // The rest is set only with a violation.
  std::optional<sim::Violation> violation{};
  std::string cause{};
  std::vector<std::string> waits{};
  std::vector<std::string> stack{};
  // The last lines of each.
  std::vector<std::string> program_output{};
  std::vector<std::string> server_output{};
};

// Without a `baseline`, only how the processes ended counts.
Judgement JudgeTrial(const Request& request, const Baseline* baseline, const Trial& trial,
                     const Outcome& outcome);

}  // namespace simverbs::tools::runner
