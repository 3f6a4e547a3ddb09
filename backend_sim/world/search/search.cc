#include "simverbs/sim/search.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "search/catalogue.h"

namespace simverbs::sim {
namespace {

constexpr uint64_t kBatch = 64;
constexpr uint64_t kFaultFreeSteps = 20'000'000;
constexpr uint64_t kStepFactor = 50;

using MakeTrial = std::function<Trial(uint64_t index)>;

// What one job has seen.
struct Tally {
  void Add(uint64_t index, Judgement judgement) {
    ++report.scenarios;
    ++report.by_outcome[judgement.outcome];
    for (const Rule& rule : judgement.fired) ++report.by_fault[std::string(Name(rule.effect))];
    if (!judgement.violation) return;
    ++report.violations;
    if (first.size() < SearchReport::kMaxExamples)
      first.emplace(index, std::move(*judgement.violation));
  }

  void Merge(Tally& other) {
    report.scenarios += other.report.scenarios;
    report.violations += other.report.violations;
    for (const auto& [name, count] : other.report.by_fault) report.by_fault[name] += count;
    for (const auto& [name, count] : other.report.by_outcome) report.by_outcome[name] += count;
    first.merge(other.first);
  }

  SearchReport report;
  std::map<uint64_t, Violation> first;
};

// Each trial depends only on its index, and sums do not care who added them.
SearchReport RunTrials(const Scenario& scenario, const SearchOptions& options, uint64_t count,
                       const MakeTrial& make) {
  std::atomic<uint64_t> next = 0;
  std::atomic<bool> stopped = false;
  std::vector<Tally> tallies(std::max(options.jobs, 1U));
  const auto work = [&](size_t job) {
    for (uint64_t start = 0; !stopped && (start = next.fetch_add(kBatch)) < count;) {
      if (job == 0 && options.on_progress && !options.on_progress(start, count)) stopped = true;
      for (uint64_t i = start; i < std::min(count, start + kBatch); ++i)
        tallies[job].Add(i, RunTrial(scenario, make(i), options.patience));
    }
  };
  {
    // No helper starts before all exist, so that a failure to make one wastes no work.
    std::vector<std::jthread> helpers;
    std::promise<void> all_exist;
    const std::shared_future<void> start = all_exist.get_future().share();
    stopped = true;
    for (size_t job = 1; job < tallies.size(); ++job) {
      helpers.emplace_back([&work, start, job] {
        start.wait();
        work(job);
      });
    }
    stopped = false;
    all_exist.set_value();
    work(0);
  }
  Tally& all = tallies[0];
  for (size_t job = 1; job < tallies.size(); ++job) all.Merge(tallies[job]);
  all.report.complete = all.report.scenarios == count;
  for (auto& [index, violation] : all.first) {
    if (all.report.examples.size() == SearchReport::kMaxExamples) break;
    all.report.examples.push_back(
        Shrink(scenario, make(index), options.patience, std::move(violation)));
  }
  return all.report;
}

std::vector<Census> TakeCensuses(const Scenario& scenario, const SearchOptions& options) {
  std::vector<Census> censuses(std::max<uint64_t>(options.variants, 1));
  for (uint64_t variant = 0; variant < censuses.size(); ++variant) {
    Census& census = censuses[variant];
    // Where the fault-free run is already wrong, faults would only hide that.
    if (RunTrial(scenario, {options.seed, variant, {}, kFaultFreeSteps}, options.patience, &census)
            .violation)
      census.sites.clear();
  }
  return censuses;
}

uint64_t StepBudget(const Census& census, const SearchOptions& options) {
  return std::min(census.steps * kStepFactor, kFaultFreeSteps) + options.spare_steps;
}

}  // namespace

std::string_view Name(ViolationKind kind) {
  constexpr std::string_view kNames[] = {
      "hang", "deadlock", "wrong-result", "needless-failure", "completion", "memory", "leak"};
  return kNames[static_cast<size_t>(kind)];
}

std::string ToString(const Violation& violation) {
  std::string message = violation.message;
  std::replace(message.begin(), message.end(), '\n', ' ');
  std::string text = "# " + std::string(Name(violation.kind)) + ": " + message + " (seed " +
                     std::to_string(violation.seed) + ")\n";
  for (const Rule& rule : violation.rules) text += ToString(rule) + "\n";
  return text;
}

SearchReport ExploreAll(const Scenario& scenario, const SearchOptions& options) {
  // The trials from `first` on are `rule` at each occurrence in turn, or one without faults.
  struct Run {
    uint64_t first;
    uint64_t variant;
    std::optional<Rule> rule;
  };
  const std::vector<Census> censuses = TakeCensuses(scenario, options);
  std::vector<Run> runs;
  uint64_t count = 0;
  for (uint64_t variant = 0; variant < censuses.size(); ++variant) {
    runs.push_back({count++, variant, std::nullopt});
    for (const Census::Site& site : censuses[variant].sites) {
      for (Rule& rule : FaultsAt(site.when, censuses[variant].hosts))
        runs.push_back({std::exchange(count, count + site.count), variant, std::move(rule)});
    }
  }
  return RunTrials(scenario, options, count, [&](uint64_t index) {
    const Run& run =
        *std::prev(std::upper_bound(runs.begin(), runs.end(), index,
                                    [](uint64_t i, const Run& other) { return i < other.first; }));
    Trial trial{options.seed, run.variant, {}, StepBudget(censuses[run.variant], options)};
    if (run.rule) {
      Which& which = trial.rules.emplace_back(*run.rule).which;
      const uint64_t nth = index - run.first + 1;
      which = Which::Range(nth, which.last == Which::kNoEnd ? Which::kNoEnd : nth);
    }
    return trial;
  });
}

SearchReport ExploreRandom(const Scenario& scenario, uint64_t count, const SearchOptions& options) {
  const std::vector<Census> censuses = TakeCensuses(scenario, options);
  return RunTrials(scenario, options, count, [&](uint64_t index) {
    Random random(options.seed, Stream::kSearch, index);
    const uint64_t seed = random.Next() >> 32;
    const uint64_t variant = random.Below(censuses.size());
    return Trial{seed, variant, RandomMix(censuses[variant], random),
                 StepBudget(censuses[variant], options)};
  });
}

}  // namespace simverbs::sim
