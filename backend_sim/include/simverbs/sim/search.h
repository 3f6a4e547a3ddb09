// Looks for faults under which a protocol misbehaves, and shrinks what it finds. The calls block,
// and share nothing with other threads. They throw std::system_error if `jobs` threads cannot be
// had.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "simverbs/sim/world.h"

namespace simverbs::sim {

struct ScenarioResult {
  bool ok = false;        // The code under test claims success.
  std::string outcome{};  // A label to count runs by; "ok" or "failed" if empty.
  std::string wrong{};    // What the scenario's own check of that claim found; empty if it holds.
};

// Adds hosts to a fresh world, in which the faults are already set, runs it, and destroys all
// that it made. It must be deterministic, and with several jobs is called on several threads.
// `variant` picks among the scenario's own settings, such as sizes.
using Scenario = std::function<ScenarioResult(World& world, uint64_t variant)>;

struct SearchOptions {
  uint64_t seed = 1;
  uint32_t jobs = 1;      // The report is the same for any number.
  uint64_t variants = 1;  // Variants are numbered from 0.
  // How long the code under test waits before it gives up. A fault is recoverable only if the
  // transport hides it within that time.
  Duration patience = std::chrono::seconds(10);
  // A run hangs if it takes this many steps more than 50 times its variant's fault-free run.
  uint64_t spare_steps = 100'000;
  // Called now and then, on the calling thread. Returning false ends the search early.
  std::function<bool(uint64_t done, uint64_t total)> on_progress{};
};

enum class ViolationKind {
  kHang,
  kDeadlock,
  kWrongResult,      // ScenarioResult::wrong.
  kNeedlessFailure,  // Not ok, though every fault was recoverable.
  kCompletion,       // A request completed twice, out of order or never.
  kMemory,           // Memory outside a live key, or a buffer changed in flight.
  kLeak,             // Or an object destroyed while in use.
};

std::string_view Name(ViolationKind kind);

// To replay it, call the scenario with `variant` on a World(seed) that has the `rules`.
struct Violation {
  ViolationKind kind = ViolationKind::kHang;
  std::string message{};
  uint64_t seed = 0;
  uint64_t variant = 0;
  std::vector<Rule> rules{};  // The fewest of the run's rules that still show it.
};

// A comment line with the violation, and then a line for each rule.
std::string ToString(const Violation& violation);

struct SearchReport {
  static constexpr size_t kMaxExamples = 10;

  uint64_t scenarios = 0;
  uint64_t violations = 0;
  bool complete = true;                        // False if on_progress ended the search.
  std::vector<Violation> examples{};           // The first few.
  std::map<std::string, uint64_t> by_fault{};  // How often each kind of rule fired.
  std::map<std::string, uint64_t> by_outcome{};
};

// Runs each variant without faults, and then with each single fault at each request, packet, CM
// message and call of that run.
SearchReport ExploreAll(const Scenario& scenario, const SearchOptions& options = {});

// Runs `count` seeded mixes of up to four faults, each with its own variant and order of events.
SearchReport ExploreRandom(const Scenario& scenario, uint64_t count,
                           const SearchOptions& options = {});

}  // namespace simverbs::sim
