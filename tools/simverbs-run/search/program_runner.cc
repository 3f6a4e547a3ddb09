#include "search/program_runner.h"

#include <chrono>
#include <utility>

#include "simverbs/text/format.h"

namespace simverbs::tools::runner {

ProgramRunner::ProgramRunner(const Request& request) : request_(request), workers_(request) {
  if (!request.search->budget) return;
  // The last quarter is kept for shrinking and reruns.
  end_ = After(WallTime(), *request.search->budget);
  end_of_trials_ = end_ - *request.search->budget / 4;
}

Order ProgramRunner::OrderFor(const search::Trial& trial) const {
  constexpr Duration kLongestRunWithoutFaults = std::chrono::seconds(60);
  const auto norm = norms_.find(trial.nic);
  if (norm == norms_.end()) return {trial, request_.timeout.value_or(kLongestRunWithoutFaults)};
  // After a fault, a server may rightly wait for a client that has given up.
  const bool servers_must_end = !request_.servers.empty() && norm->second.servers_end &&
                                trial.switches() != 0 && trial.rules.empty();
  return {trial, norm->second.limit, norm->second.servers_end, servers_must_end};
}

void ProgramRunner::RunOrders(uint64_t count, const Workers::Make& make, const Workers::Take& take,
                              Time deadline, const char* things) {
  if (!status_.ok()) return;
  status_ = workers_.Run(count, make, take, deadline, [&](uint64_t done) {
    const std::string line = std::to_string(done) + " of " + std::to_string(count) + " " + things +
                             ", " + Count(new_causes_.size(), "finding");
    if (progress_.due()) progress_.Show(line);
    progress_.Log("simverbs-run: " + line);
  });
  progress_.Clear();
}

std::vector<Outcome> ProgramRunner::RunWithoutFaults(const search::Trial& trial, uint64_t count) {
  std::vector<Outcome> outcomes;
  // One that follows another sees the files which that has left.
  const uint64_t at_once = request_.settings.is_deterministic ? 1 : count;
  for (uint64_t started = 0; started < count; started += at_once) {
    RunOrders(
        at_once, [&](uint64_t /*index*/) { return OrderFor(trial); },
        [&](uint64_t /*index*/, Outcome outcome) { outcomes.push_back(std::move(outcome)); },
        end_of_trials_, "runs without faults");
  }
  return outcomes;
}

void ProgramRunner::Announce(const search::Judgement& judgement) {
  if (!judgement.violation || new_causes_.size() == search::Tally::kMostCauses) return;
  if (request_.baseline && request_.baseline->Accepts(judgement.cause)) return;
  if (new_causes_.insert(judgement.cause).second) {
    progress_.Say("found " + std::string(Name(judgement.violation->kind)) + ": " +
                  judgement.violation->message);
  }
}

void ProgramRunner::Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) {
  const auto order_at = [&](uint64_t index) {
    Order order = OrderFor(make(index));
    order.explains = purpose == Purpose::kConfirm;
    // A program may have a timeout of its own that is a little longer than our guess.
    if (purpose == Purpose::kConfirm && !request_.timeout && !order.trial.rules.empty())
      order.limit *= 2;
    return order;
  };
  const auto judge = [&](uint64_t index, const Outcome& outcome) {
    Order order = order_at(index);
    const auto found = norms_.find(order.trial.nic);
    const Norm* norm = found != norms_.end() ? &found->second : nullptr;
    search::Judgement judgement = JudgeTrial(request_, norm, order, outcome);
    if (purpose == Purpose::kExplore) {
      Announce(judgement);
      if (ShowsThatWorkVaries(*norm, judgement, outcome.result)) work_varies_ = true;
    }
    take(index, std::move(order.trial), std::move(judgement));
  };
  if (purpose == Purpose::kExplore)
    return RunOrders(count, order_at, judge, end_of_trials_, "scenarios");
  RunOrders(count, order_at, judge, end_,
            purpose == Purpose::kShrink ? "smaller scenarios" : "reruns");
}

}  // namespace simverbs::tools::runner
