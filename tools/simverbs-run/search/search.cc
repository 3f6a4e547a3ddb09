#include "search/search.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <functional>
#include <map>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "search/plan.h"
#include "simverbs/errors.h"
#include "verdict.h"

namespace simverbs::tools::runner {
namespace {

using sim::ViolationKind;

constexpr uint64_t kFaultFreeRuns = 3;
constexpr Duration kLongestFaultFreeRun = std::chrono::seconds(60);
constexpr uint32_t kReruns = 3;
// So many findings of a cause are kept, in case the smallest does not always come back.
constexpr size_t kCandidates = 3;
constexpr size_t kMaxCauses = 1000;

bool DependsOnTiming(ViolationKind kind) {
  return kind == ViolationKind::kHang || kind == ViolationKind::kNeedlessFailure;
}

// The order in which findings are preferred as examples.
auto SizeOf(const Example& example) {
  const std::vector<sim::Rule>& rules = example.trial.rules;
  return std::tuple(rules.size(), rules.empty() ? 0 : rules[0].which.first,
                    rules.empty() ? "" : ToString(rules[0]), example.trial.seed);
}

// The findings of one cause.
struct Group {
  Example& example() { return candidates.front(); }

  // The candidate that may yet make a better example. A larger one is tried only as a last resort.
  Example* NextToRerun() {
    if (example().came_back == kReruns) return nullptr;
    const auto next = std::ranges::find(candidates, 0U, &Example::reruns);
    if (next == candidates.end()) return nullptr;
    const bool is_larger = next->trial.rules.size() > example().trial.rules.size();
    if (is_larger && example().came_back > 0) return nullptr;
    return &*next;
  }

  std::vector<Example> candidates;  // Those that came back most often first, and then the smallest.
  uint64_t count = 0;
};

class Search {
 public:
  explicit Search(const Request& request) : request_(request), workers_(request) {
    if (!request.search->budget) return;
    // The last quarter is kept for the reruns.
    end_ = After(WallTime(), *request.search->budget);
    end_of_trials_ = end_ - *request.search->budget / 4;
  }

  absl::StatusOr<Exploration> Run() {
    for (const sim::Nic nic : request_.search->nics)
      SIMVERBS_RETURN_IF_ERROR(RunWithoutFaults(nic));
    const Plan plan(request_, baselines_);
    if (!baselines_.empty() && !plan.has_faults()) {
      if (!request_.search->only.empty() || !request_.search->skip.empty())
        return absl::InvalidArgumentError("--only and --skip leave no fault to try in this run");
      result_.problem =
          "the programs made no call that a fault can strike; one that is linked statically "
          "bypasses the simulator";
      return result_;
    }
    SIMVERBS_RETURN_IF_ERROR(RunPlan(plan));
    SIMVERBS_RETURN_IF_ERROR(Shrink(Leading()));
    for (size_t round = 0; round < kCandidates; ++round)
      SIMVERBS_RETURN_IF_ERROR(Confirm(Leading()));
    Conclude();
    return result_;
  }

 private:
  Judgement Assess(const Trial& trial, const Outcome& outcome) const {
    const auto baseline = std::ranges::find(baselines_, trial.nic,
                                            [](const Baseline& each) { return each.trial.nic; });
    return JudgeTrial(request_, baseline != baselines_.end() ? &*baseline : nullptr, trial,
                      outcome);
  }

  // For programs whose amount of work varies without any fault.
  void StopJudgingWork() {
    for (Baseline& baseline : baselines_) baseline.work.reset();
    std::erase_if(groups_, [&](const auto& entry) {
      const Group& group = entry.second;
      if (group.candidates.front().judgement.violation->kind != ViolationKind::kIgnoredFailure)
        return false;
      result_.report.violations -= group.count;
      return true;
    });
    result_.notes = {
        "the amount of work varies between runs without faults, so ignored-failure is not judged"};
  }

  // Returns whether the trial passed.
  bool Count(Trial trial, const Outcome& outcome) {
    Judgement judgement = Assess(trial, outcome);
    sim::SearchReport& report = result_.report;
    ++report.scenarios;
    ++report.by_outcome[judgement.outcome];
    for (const sim::Rule& rule : judgement.fired) ++report.by_fault[std::string(Name(rule.effect))];
    if (judgement.violation && judgement.violation->kind == ViolationKind::kIgnoredFailure &&
        judgement.fired.empty()) {
      StopJudgingWork();
      return true;
    }
    if (!judgement.violation) return true;
    ++report.violations;
    if (groups_.size() == kMaxCauses && !groups_.contains(judgement.cause)) return false;
    Group& group = groups_[judgement.cause];
    ++group.count;
    trial.rules = judgement.fired;
    Example example{std::move(trial), std::move(judgement)};
    if (std::ranges::count(group.candidates, SizeOf(example), SizeOf) != 0) return false;
    group.candidates.push_back(std::move(example));
    std::ranges::sort(group.candidates, {}, SizeOf);
    if (group.candidates.size() > kCandidates) group.candidates.pop_back();
    return false;
  }

  absl::Status RunWithoutFaults(sim::Nic nic) {
    const Trial trial{
        request_.settings.seed, nic, {}, request_.timeout.value_or(kLongestFaultFreeRun)};
    std::vector<Outcome> runs;
    uint64_t finished = 0;
    const auto take = [&](uint64_t /*index*/, Outcome outcome) {
      ++finished;
      if (Count(trial, outcome)) runs.push_back(std::move(outcome));
    };
    SIMVERBS_RETURN_IF_ERROR(workers_.Run(
        kFaultFreeRuns, [&](uint64_t) { return Trial(trial); }, take, end_of_trials_,
        "runs without faults"));
    const std::string where =
        request_.search->nics.size() > 1 ? " on " + std::string(Name(nic)) : "";
    if (finished < kFaultFreeRuns) {
      if (!workers_.interrupted())
        result_.problem = "the budget ran out during the runs without faults" + where;
    } else if (runs.empty()) {
      result_.problem = "the run without faults fails" + where + ", so no fault was tried" +
                        (where.empty() ? "" : " there");
    } else if (HasEnoughTraffic(runs.front().result, where) &&
               !baselines_.emplace_back(Baseline::From(request_, nic, runs)).work) {
      StopJudgingWork();
    }
    return absl::OkStatus();
  }

  // A search can take long, so a lack of traffic is told at once.
  bool HasEnoughTraffic(const RunResult& run, const std::string& where) {
    const std::string lack = LackOfTraffic(request_, run);
    if (lack.empty()) return true;
    if (result_.lack_of_traffic.empty()) {
      result_.lack_of_traffic = lack + (where.empty() ? "" : " (" + where.substr(1) + ")");
      if (!request_.json) std::printf("# %s\n", result_.lack_of_traffic.c_str());
      FlushStandardOutput();
    }
    if (!request_.requires_traffic) return true;
    result_.problem = "the run without faults had no traffic" + where + ", so no fault was tried";
    return false;
  }

  absl::Status RunPlan(const Plan& plan) {
    result_.unsampled = plan.unsampled();
    result_.unreached = plan.size();
    const auto take = [&](uint64_t index, const Outcome& outcome) {
      Count(plan.At(index), outcome);
      --result_.unreached;
    };
    return workers_.Run(
        plan.size(), [&](uint64_t index) { return plan.At(index); }, take, end_of_trials_,
        "scenarios");
  }

  // The groups that the report has room for. Each kind gets a place before any gets a second.
  std::vector<Group*> Leading() {
    std::vector<Group*> groups;
    groups.reserve(groups_.size());
    for (auto& [cause, group] : groups_) groups.push_back(&group);
    std::ranges::stable_sort(groups, std::greater(), &Group::count);
    std::map<ViolationKind, size_t> seen;
    std::map<const Group*, size_t> ranks;
    for (Group* group : groups) ranks[group] = seen[group->example().judgement.violation->kind]++;
    std::ranges::stable_sort(groups, {}, [&](const Group* group) { return ranks[group]; });
    if (groups.size() > sim::SearchReport::kMaxExamples)
      groups.resize(sim::SearchReport::kMaxExamples);
    return groups;
  }

  using Attempt = std::pair<Example*, Trial>;

  absl::Status RunAttempts(const std::vector<Attempt>& attempts, const char* things,
                           const std::function<void(const Attempt&, Judgement)>& take) {
    return workers_.Run(
        attempts.size(), [&](uint64_t index) { return attempts[index].second; },
        [&](uint64_t index, const Outcome& outcome) {
          take(attempts[index], Assess(attempts[index].second, outcome));
        },
        end_, things);
  }

  absl::Status Shrink(const std::vector<Group*>& groups) {
    std::vector<Attempt> attempts;
    for (Group* group : groups) {
      if (group->example().trial.rules.size() < 2) continue;
      for (std::vector<sim::Rule>& rules : SmallerMixes(group->example().trial.rules))
        attempts.emplace_back(&group->example(), group->example().trial).second.rules =
            std::move(rules);
    }
    return RunAttempts(attempts, "smaller mixes", [](const Attempt& attempt, Judgement judgement) {
      Example& example = *attempt.first;
      if (judgement.cause != example.judgement.cause ||
          judgement.fired.size() >= example.trial.rules.size())
        return;
      example.trial.rules = judgement.fired;
      example.judgement = std::move(judgement);
    });
  }

  // Reruns one candidate of each group that has no example yet that comes back every time.
  absl::Status Confirm(const std::vector<Group*>& groups) {
    std::vector<Attempt> attempts;
    for (Group* group : groups) {
      Example* candidate = group->NextToRerun();
      if (candidate == nullptr) continue;
      Trial trial = candidate->trial;
      // A program may have a timeout of its own that is a little longer than our guess.
      if (!request_.timeout && !trial.rules.empty()) trial.limit *= 2;
      attempts.insert(attempts.end(), kReruns, {candidate, trial});
    }
    // Hangs take longest, so where the budget is short they go last.
    std::ranges::stable_sort(attempts, {}, [](const Attempt& attempt) {
      return attempt.first->judgement.violation->kind == ViolationKind::kHang;
    });
    const auto take = [](const Attempt& attempt, const Judgement& judgement) {
      Example& example = *attempt.first;
      ++example.reruns;
      if (judgement.violation && judgement.violation->kind == example.judgement.violation->kind)
        ++example.came_back;
    };
    SIMVERBS_RETURN_IF_ERROR(RunAttempts(attempts, "reruns", take));
    for (Group* group : groups)
      std::ranges::stable_sort(group->candidates, std::greater(), &Example::came_back);
    return absl::OkStatus();
  }

  void Conclude() {
    sim::SearchReport& report = result_.report;
    report.causes = groups_.size();
    for (Group* group : Leading()) {
      Example& example = group->example();
      example.judgement.violation->count = group->count;
      const bool is_noise = example.reruns == kReruns && example.came_back == 0 &&
                            DependsOnTiming(example.judgement.violation->kind);
      if (is_noise) {
        result_.unconfirmed.push_back(example);
        report.violations -= group->count;
        --report.causes;
      } else {
        result_.examples.push_back(example);
        report.examples.push_back(*example.judgement.violation);
      }
    }
    result_.interrupted = workers_.interrupted();
    report.complete = result_.unreached == 0 && !result_.interrupted && result_.problem.empty();
  }

  const Request& request_;
  Workers workers_;
  Time end_ = kNever;
  Time end_of_trials_ = kNever;
  std::vector<Baseline> baselines_;
  std::map<std::string, Group> groups_;  // By cause.
  Exploration result_;
};

}  // namespace

absl::StatusOr<Exploration> Explore(const Request& request) { return Search(request).Run(); }

}  // namespace simverbs::tools::runner
