// What a search finds. Plain values, safe on any thread.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <map>
#include <ostream>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/sim/fault.h"
#include "simverbs/sim/nic.h"

namespace simverbs::sim {

enum class ViolationKind {
  kHang,
  kDeadlock,
  kWrongResult,      // ScenarioResult::wrong.
  kNeedlessFailure,  // Not ok, though every fault was recoverable.
  kCompletion,       // A request completed twice, out of order or never.
  kMemory,           // Memory outside a live key, or a buffer changed in flight.
  kLeak,             // Or an object destroyed while in use.
  kCrash,            // An exception; in a search of whole programs, a signal or a sanitizer.
  kOverrun,          // The program let a queue overrun.
  kOverBudget,       // ScenarioResult::budget.
  // These come only from a search of whole programs.
  kIgnoredFailure,  // It exited 0, with less work done than without faults.
  kMisuse,          // Any other report of the checker.
  kStoppedServing,  // With the faults over, the servers failed a probe.
};

std::string_view Name(ViolationKind kind);

// Replay runs it again.
struct Violation {
  ViolationKind kind = ViolationKind::kHang;
  std::string message{};
  uint64_t seed = 0;
  uint64_t variant = 0;
  std::vector<Rule> rules{};  // The fewest of the run's rules that still show it.
  Nic nic = Nic::kGeneric;
  uint64_t count = 1;  // The scenarios that had the same cause.
};

// A comment line with the kind, the message and the count.
std::string Headline(const Violation& violation);
// A script that replays it: that line, and then the seed, the variant, the NIC and the rules.
std::string ToString(const Violation& violation);

// For GoogleTest.
void PrintTo(ViolationKind kind, std::ostream* out);
void PrintTo(const Violation& violation, std::ostream* out);

struct SearchReport {
  static constexpr size_t kMaxExamples = 10;

  uint64_t scenarios = 0;
  uint64_t violations = 0;
  bool complete = true;                        // False if the search was ended early.
  std::vector<Violation> examples{};           // The smallest for each of the first few causes.
  std::map<std::string, uint64_t> by_fault{};  // How often each kind of rule fired.
  std::map<std::string, uint64_t> by_outcome{};
  uint64_t causes = 0;  // How many different ones the violations have, up to 10,000.
};

}  // namespace simverbs::sim
