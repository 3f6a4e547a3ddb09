#include "search/scenario_runner.h"

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "search/trial.h"

namespace simverbs::sim {

search::Reference ScenarioRunner::RunReference(uint64_t variant, Nic nic) {
  constexpr uint64_t kStepFactor = 50;
  const search::Trial trial{options_.seed, variant, nic};
  Survey survey;
  const search::Judgement judgement =
      RunTrial(scenario_, trial, options_.max_steps, options_.patience, &survey);
  max_steps_[{variant, nic}] =
      std::min(survey.steps * kStepFactor, options_.max_steps) + options_.spare_steps;
  return {.trial = trial, .census = std::move(survey.census), .is_sound = !judgement.violation};
}

search::Judgement ScenarioRunner::RunOne(const search::Trial& trial) const {
  return RunTrial(scenario_, trial, max_steps_.at({trial.variant, trial.nic}), options_.patience);
}

void ScenarioRunner::Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) {
  if (purpose == Purpose::kExplore) return RunOnThreads(count, make, take);
  for (uint64_t index = 0; index < count; ++index) {
    const search::Trial trial = make(index);
    take(index, trial, RunOne(trial));
  }
}

void ScenarioRunner::RunOnThreads(uint64_t count, const Make& make, const Take& take) const {
  constexpr uint64_t kBatch = 64;
  std::atomic<uint64_t> next = 0;
  std::atomic<bool> stopped = true;
  std::mutex taking;
  const auto work = [&](bool is_caller) {
    for (uint64_t start = 0; !stopped && (start = next.fetch_add(kBatch)) < count;) {
      if (is_caller && options_.on_progress && !options_.on_progress(start, count)) stopped = true;
      for (uint64_t index = start; index < std::min(count, start + kBatch); ++index) {
        search::Trial trial = make(index);
        search::Judgement judgement = RunOne(trial);
        const std::lock_guard lock(taking);
        take(index, std::move(trial), std::move(judgement));
      }
    }
  };
  // No helper starts before all exist, so that a failure to make one wastes no work.
  std::vector<std::jthread> helpers;
  std::promise<void> all_exist;
  const std::shared_future<void> start = all_exist.get_future().share();
  for (uint32_t job = 1; job < options_.jobs; ++job) {
    helpers.emplace_back([&work, start] {
      start.wait();
      work(false);
    });
  }
  stopped = false;
  all_exist.set_value();
  work(true);
}

}  // namespace simverbs::sim
