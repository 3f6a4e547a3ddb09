// Looks for faults under which a protocol misbehaves, and shrinks what it finds. The calls block,
// and share nothing with other threads. They throw std::system_error if `jobs` threads cannot be
// had, and std::invalid_argument for a filter or a script that makes no sense. While they run, a
// fatal signal first prints the scenario that it came from.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/sim/violation.h"
#include "simverbs/sim/world.h"

namespace simverbs::sim {

// What a run may cost, which shows the bugs that retries hide. It is judged only where every fault
// was recoverable.
struct Budget {
  // In virtual time, besides that of the faults. It is not judged where a packet was lost.
  std::optional<Duration> time{};
  // Each is the sum over the hosts.
  std::optional<uint64_t> packets{};
  std::optional<uint64_t> retransmissions{};
  std::optional<uint64_t> timeouts{};
  std::optional<uint64_t> sequence_naks{};
  std::optional<uint64_t> rnr_naks{};
  std::optional<uint64_t> discards{};
};

struct ScenarioResult {
  bool ok = false;        // The code under test claims success.
  std::string outcome{};  // A label to count runs by; "ok" or "failed" if empty.
  std::string wrong{};    // What the scenario's own check of that claim found; empty if it holds.
  Budget budget{};
};

// Adds hosts to a fresh world, in which the faults are already set, runs it, and destroys all
// that it made. It must be deterministic, and with several jobs is called on several threads.
// `variant` picks among the scenario's own settings, such as sizes. A Backend::Wait that could
// never end throws here, and the scenario must let that through.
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

  // Faults, hosts, events and calls, by their words in a script: {"flush", "client", "reg_mr"}. A
  // rule is tried if it has no part in `skip`, and one for each kind of word that is in `only`.
  std::vector<std::string> only{};
  std::vector<std::string> skip{};
  // The search is made on each of these, which the scenario's generic hosts then act as.
  std::vector<Nic> nics{};
  // A fault-free run hangs if it takes more steps than this. No run gets more, but for the spare.
  uint64_t max_steps = 20'000'000;
};

// Runs each variant without faults on a few seeds, and then with each single fault at each request,
// packet, CM message and call.
SearchReport ExploreAll(const Scenario& scenario, const SearchOptions& options = {});

// Runs `count` seeded mixes of up to four faults, each with its own variant and order of events.
SearchReport ExploreRandom(const Scenario& scenario, uint64_t count,
                           const SearchOptions& options = {});

// Runs one scenario as the search with those options did, and gives its violation, if it has one.
// `script` is what ToString(violation) wrote, or any other fault script.
std::optional<Violation> Replay(const Scenario& scenario, const Violation& violation,
                                const SearchOptions& options = {});
std::optional<Violation> Replay(const Scenario& scenario, std::string_view script,
                                const SearchOptions& options = {});

}  // namespace simverbs::sim
