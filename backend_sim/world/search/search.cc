#include "simverbs/sim/search.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <future>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <thread>
#include <utility>
#include <vector>

#include "search/last_words.h"
#include "search/tally.h"
#include "simverbs/sim/script.h"

namespace simverbs::sim {
namespace {

constexpr uint64_t kBatch = 64;
constexpr uint64_t kStepFactor = 50;

using MakeTrial = std::function<Trial(uint64_t index)>;

// Each trial depends only on its index.
Tally RunOnThreads(const Scenario& scenario, const SearchOptions& options, uint64_t count,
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
  for (size_t job = 1; job < tallies.size(); ++job) tallies[0].Merge(std::move(tallies[job]));
  return std::move(tallies[0]);
}

SearchReport RunTrials(const Scenario& scenario, const SearchOptions& options, uint64_t count,
                       const MakeTrial& make) {
  const Tally tally = RunOnThreads(scenario, options, count, make);
  SearchReport report = tally.report();
  report.complete = report.scenarios == count;
  for (const Tally::Group& group : tally.Groups()) {
    if (report.examples.size() == SearchReport::kMaxExamples) break;
    report.examples.push_back(
        Shrink(scenario, make(group.smallest), options.patience, group.judgement));
    report.examples.back().count = group.count;
  }
  return report;
}

// One variant on one NIC, without faults.
struct Baseline {
  Trial trial;  // With the steps that a run with faults may take.
  Census census;
  bool sound = false;
};

Baseline RunBaseline(const Scenario& scenario, const SearchOptions& options, uint64_t variant,
                     Nic nic) {
  Baseline baseline{.trial = {options.seed, variant, nic, {}, options.max_steps}, .census = {}};
  const Judgement judgement =
      RunTrial(scenario, baseline.trial, options.patience, &baseline.census);
  baseline.trial.max_steps =
      std::min(judgement.steps * kStepFactor, options.max_steps) + options.spare_steps;
  baseline.sound = !judgement.violation;
  // Where the fault-free run is already wrong, faults would only hide that.
  if (!baseline.sound) baseline.census.sites.clear();
  return baseline;
}

std::vector<Baseline> RunBaselines(const Scenario& scenario, const SearchOptions& options) {
  std::vector<Baseline> baselines;
  for (const Nic nic : options.nics.empty() ? std::vector{Nic::kGeneric} : options.nics) {
    for (uint64_t variant = 0; variant < std::max<uint64_t>(options.variants, 1); ++variant)
      baselines.push_back(RunBaseline(scenario, options, variant, nic));
  }
  return baselines;
}

bool LeavesAFault(const FaultFilter& filter, const Census& census) {
  return std::ranges::any_of(census.sites, [&](const Census::Site& site) {
    return std::ranges::any_of(FaultsAt(site.when, census.hosts),
                               [&](const Rule& rule) { return filter.Allows(rule); });
  });
}

FaultFilter MakeFilter(const SearchOptions& options, const std::vector<Baseline>& baselines) {
  std::vector<std::string> hosts;
  for (const Baseline& baseline : baselines)
    hosts.insert(hosts.end(), baseline.census.hosts.begin(), baseline.census.hosts.end());
  FaultFilter filter(options.only, options.skip, hosts);
  if (!filter.error().empty()) throw std::invalid_argument(filter.error());
  const auto has_work = [&](const Baseline& baseline) {
    return !baseline.sound || LeavesAFault(filter, baseline.census);
  };
  if ((!options.only.empty() || !options.skip.empty()) && std::ranges::none_of(baselines, has_work))
    throw std::invalid_argument("the filters leave no fault to try in this run");
  return filter;
}

}  // namespace

SearchReport ExploreAll(const Scenario& scenario, const SearchOptions& options) {
  // The trials from `first` on have `rule` at each occurrence in turn, or else each seed in turn.
  struct Series {
    uint64_t first;
    const Baseline* baseline;
    std::optional<Rule> rule;
  };
  const FatalSignalWatch watch;
  const std::vector<Baseline> baselines = RunBaselines(scenario, options);
  const FaultFilter filter = MakeFilter(options, baselines);
  std::vector<Series> plan;
  uint64_t count = 0;
  for (const Baseline& baseline : baselines) {
    plan.push_back({count, &baseline, std::nullopt});
    count += baseline.sound ? 1 + kOtherSeeds : 1;
    for (const Census::Site& site : baseline.census.sites) {
      for (Rule& rule : FaultsAt(site.when, baseline.census.hosts)) {
        if (!filter.Allows(rule)) continue;
        plan.push_back({count, &baseline, std::move(rule)});
        count += site.count;
      }
    }
  }
  return RunTrials(scenario, options, count, [&](uint64_t index) {
    const Series& series = *std::prev(std::ranges::upper_bound(plan, index, {}, &Series::first));
    Trial trial = series.baseline->trial;
    if (series.rule) {
      trial.rules = {AtOccurrence(*series.rule, index - series.first + 1)};
    } else if (index != series.first) {
      trial.seed = OtherSeed(options.seed, index - series.first - 1);
    }
    return trial;
  });
}

SearchReport ExploreRandom(const Scenario& scenario, uint64_t count, const SearchOptions& options) {
  const FatalSignalWatch watch;
  const std::vector<Baseline> baselines = RunBaselines(scenario, options);
  const FaultFilter filter = MakeFilter(options, baselines);
  return RunTrials(scenario, options, count, [&](uint64_t index) {
    Random random(options.seed, Stream::kSearch, index);
    const uint64_t seed = random.Next() >> 32;
    const Baseline& baseline = baselines[random.Below(baselines.size())];
    Trial trial = baseline.trial;
    trial.seed = seed;
    trial.rules = RandomMix(baseline.census, filter, random);
    return trial;
  });
}

std::optional<Violation> Replay(const Scenario& scenario, const Violation& violation,
                                const SearchOptions& options) {
  for (const Rule& rule : violation.rules) {
    if (const std::string why = WhyInvalid(rule); !why.empty()) throw std::invalid_argument(why);
  }
  const FatalSignalWatch watch;
  Trial trial = RunBaseline(scenario, options, violation.variant, violation.nic).trial;
  trial.seed = violation.seed;
  trial.rules = violation.rules;
  return RunTrial(scenario, trial, options.patience).violation;
}

std::optional<Violation> Replay(const Scenario& scenario, std::string_view script,
                                const SearchOptions& options) {
  const Script parsed = ParseScript(script);
  if (parsed.error) throw std::invalid_argument(ToString(*parsed.error, "script"));
  return Replay(scenario,
                Violation{.seed = parsed.seed.value_or(options.seed),
                          .variant = parsed.variant.value_or(0),
                          .rules = parsed.rules,
                          .nic = parsed.nic.value_or(Nic::kGeneric)},
                options);
}

}  // namespace simverbs::sim
