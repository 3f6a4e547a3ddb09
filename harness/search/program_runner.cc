#include "search/program_runner.h"

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <utility>

#include "search/fault_choice.h"
#include "search/landmarks.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

// A twentieth of the budget lets the last trials end. Once there is a finding, a quarter is kept
// for second looks, shrinking and reruns.
constexpr int kPartForTheLastTrials = 20;
constexpr int kPartForFindings = 4;

bool HasOnlyReadLess(const Norm& norm, const RunResult& run) {
  return std::ranges::all_of(norm.course.events, [&](const server::EventCount& usual) {
    const bool changes_the_peer =
        usual.trigger == sim::Trigger::kSend || usual.trigger == sim::Trigger::kWrite;
    return !changes_the_peer ||
           CountOf({.trigger = usual.trigger, .host = usual.host}, run.course) >= usual.count;
  });
}

std::string AllCausesOf(const search::Judgement& judgement) {
  return search::Diagnosis{.symptoms = judgement.diagnosis.symptoms}.Key();
}

}  // namespace

ProgramRunner::ProgramRunner(const Request& request) : request_(request), workers_(request) {
  if (!request.search || !request.search->budget) return;
  end_ = After(WallTime(), *request.search->budget);
  KeepPartOfBudget(kPartForTheLastTrials);
}

void ProgramRunner::KeepPartOfBudget(int one_in) {
  if (end_ == kNever) return;
  const Duration kept = *request_.search->budget / one_in;
  trials_deadlines_ = {.last_start = end_ - kept, .end = end_ - kept / 2};
}

const Norm* ProgramRunner::NormOf(const search::Trial& trial) const {
  const auto norm = norms_.find(trial.nic);
  return norm != norms_.end() ? &norm->second : nullptr;
}

Order ProgramRunner::OrderFor(const search::Trial& trial, bool is_patient) const {
  const Norm* norm = NormOf(trial);
  if (norm == nullptr) return {trial, LimitsWithoutFaults(request_)};
  // After a fault, a server may rightly wait for a client that has given up.
  const bool servers_must_end = !request_.servers.empty() && norm->servers_end &&
                                trial.preemptions() != 0 && trial.rules.empty();
  Limits limits = is_patient ? norm->patient_limits.value_or(norm->limits) : norm->limits;
  // The time that the faults themselves take is not the program's.
  for (const sim::Rule& rule : trial.rules) {
    if (IsALongWait(request_, rule)) limits.time += rule.duration;
  }
  if (KeepStriking(trial.rules)) limits.time += 2 * kLongestBackoff;
  return {trial, limits, norm->servers_end, servers_must_end};
}

void ProgramRunner::RunOrders(uint64_t count, const Workers::Make& make, const Workers::Take& take,
                              const Workers::Deadlines& deadlines, const char* things,
                              uint64_t earlier) {
  if (!status_.ok()) return;
  status_ = workers_.Run(count, make, take, deadlines, [&](uint64_t done) {
    const std::string line = std::to_string(earlier + done) + " of " +
                             std::to_string(earlier + count) + " " + things + ", " +
                             Count(new_causes_.size(), "finding");
    if (progress_.due()) progress_.Show(line);
    progress_.Log("simverbs-run: " + line);
  });
  progress_.Clear();
}

void ProgramRunner::RecordInput(const search::Trial& trial) {
  if (!input().needs_recording()) return;
  status_ = input().StartRecording();
  if (!status_.ok()) return;
  RunOrders(
      1, [&](uint64_t /*index*/) { return OrderFor(trial); },
      [](uint64_t /*index*/, const Order& /*order*/, const Outcome& /*outcome*/) {
        return std::nullopt;
      },
      trials_deadlines_, "runs to record what is read from the standard input");
  status_.Update(input().StopRecording());
}

std::vector<Outcome> ProgramRunner::RunWithoutFaults(const search::Trial& trial, uint64_t count) {
  // Each sees the files which the one before it has left.
  Order order = OrderFor(trial);
  order.runs_alone = true;
  std::vector<Outcome> outcomes;
  RunOrders(
      count, [&](uint64_t /*index*/) { return order; },
      [&](uint64_t /*index*/, const Order& /*order*/, Outcome outcome) {
        call_sites_.Add(outcome.result, {});
        outcomes.push_back(std::move(outcome));
        return std::nullopt;
      },
      trials_deadlines_, "runs without faults");
  return outcomes;
}

// If more time does not cure it, the first look stands. So a result is the same whether its cause
// was known already or not.
std::optional<Order> ProgramRunner::CheckHang(uint64_t index, bool ran_out_of_time, Look& look) {
  auto first = impatient_looks_.extract(index);
  if (!ran_out_of_time) return std::nullopt;
  if (first) {
    look = std::move(first.mapped());
    true_hangs_.insert(AllCausesOf(look.judgement));
  }
  Order patient = look.order;
  patient.limits = OrderFor(look.order.trial, true).limits;
  if (!look.judgement.violation || patient.limits.time == look.order.limits.time)
    return std::nullopt;
  if (!true_hangs_.contains(AllCausesOf(look.judgement))) {
    impatient_looks_[index] = look;
    return patient;
  }
  look.judgement.evidence["story"].push_back(
      "more time is no cure: a scenario with this cause had not ended after " +
      FormatDuration(patient.limits.time));
  return std::nullopt;
}

std::optional<Order> ProgramRunner::CheckCrowding(uint64_t index, const Look& look) {
  const std::string key = look.judgement.diagnosis.Key();
  if (const auto first = crowded_looks_.extract(index);
      first && first.mapped().cause != look.judgement.cause &&
      seen_only_beside_others_.insert(first.mapped().cause).second) {
    progress_.Clear();
    std::fprintf(
        stderr,
        "simverbs-run: a scenario is judged by a run alone, where this did not come back: %s\n",
        first.mapped().cause.c_str());
  }
  if (look.was_alone) seen_alone_.insert(key);
  const bool is_in_doubt =
      look.has_derailed || (IsNew(look.judgement) && !seen_alone_.contains(key));
  if (look.was_alone || !is_in_doubt) return std::nullopt;
  crowded_looks_[index] = look.judgement;
  Order alone = look.order;
  alone.runs_alone = true;
  return alone;
}

// Where runs may differ, a program that is judged gets a finding for that instead.
bool ProgramRunner::HasDerailed(const search::Judgement& judgement, const search::Trial& trial,
                                const RunResult& result) const {
  const bool should_repeat =
      request_.settings.is_deterministic && trial.seed == request_.settings.seed;
  return judgement.fired.empty() && judgement.preemptions.empty() && !result.program.succeeded() &&
         (should_repeat || !request_.Judges(result.program.host));
}

bool ProgramRunner::IsNew(const search::Judgement& judgement) const {
  return std::ranges::any_of(judgement.diagnosis.symptoms, [&](const search::Symptom& symptom) {
    return !request_.baseline || !request_.baseline->Accepts(symptom, judgement.diagnosis);
  });
}

void ProgramRunner::Record(const search::Judgement& judgement, const Norm& norm,
                           const RunResult& result) {
  faults_tried_.insert(judgement.diagnosis.fault);
  call_sites_.Add(result, judgement.fired);
  if (judgement.fired.empty() && !judgement.violation && DidLessWork(norm, result))
    work_varies_ = true;
  has_had_busy_servers_ |= result.were_servers_busy;
  if (!IsNew(judgement) || new_causes_.size() == search::Tally::kMostGroups) return;
  if (new_causes_.insert(judgement.cause).second) {
    KeepPartOfBudget(kPartForFindings);
    progress_.Say("found " + std::string(Name(judgement.violation->kind)) + ": " +
                  judgement.violation->message);
  }
}

void ProgramRunner::Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) {
  RunTrials(purpose, count, make, [&](uint64_t index, Look look) {
    take(index, std::move(look.order.trial), std::move(look.judgement));
  });
}

void ProgramRunner::Scout(const std::vector<search::Trial>& trials, const TakeRun& take) {
  RunTrials(
      Purpose::kExplore, trials.size(), [&](uint64_t index) { return trials[index]; },
      [&](uint64_t index, Look look) { take(index, std::move(look.judgement), look.result); });
}

void ProgramRunner::RunTrials(Purpose purpose, uint64_t count, const Make& make,
                              const std::function<void(uint64_t index, Look look)>& take) {
  const auto order_at = [&](uint64_t index) {
    Order order = OrderFor(make(index));
    order.explains = order.runs_alone = purpose == Purpose::kConfirm;
    return order;
  };
  const auto judge = [&](uint64_t index, const Order& order,
                         Outcome outcome) -> std::optional<Order> {
    const Norm* norm = NormOf(order.trial);
    search::Judgement judgement = JudgeTrial(request_, norm, order, outcome);
    Look look{order, std::move(judgement), std::move(outcome.result), outcome.was_alone};
    look.has_derailed = HasDerailed(look.judgement, order.trial, look.result);
    if (auto again = CheckHang(index, RanOutOfTime(request_, look.result), look)) return again;
    if (purpose == Purpose::kExplore) {
      if (auto again = CheckCrowding(index, look)) return again;
      Record(look.judgement, *norm, look.result);
      if (look.has_derailed) ++derailed_;
    }
    take(index, std::move(look));
    return std::nullopt;
  };
  if (purpose == Purpose::kExplore) {
    // On the wall clock, only reruns can tell a late finding from noise.
    if (!request_.settings.is_deterministic) KeepPartOfBudget(kPartForFindings);
    RunOrders(count, order_at, judge, trials_deadlines_, "scenarios", scenarios_);
    scenarios_ += count;
  } else {
    RunOrders(count, order_at, judge, {end_, end_},
              purpose == Purpose::kShrink ? "smaller scenarios" : "reruns");
  }
  impatient_looks_.clear();
  crowded_looks_.clear();
}

// A finding depends on the answer, so the budget does not cut this short.
void ProgramRunner::TestWhetherWorkVaries(std::span<const search::Trial> trials) {
  for (const search::Trial& trial : trials) {
    // A program that polls slowly does not notice a short pause. But a long one may run into its
    // timeouts, so that counts only if it has cost nothing but READs.
    const Norm& norm = *NormOf(trial);
    const Duration whole_run =
        std::chrono::ceil<std::chrono::milliseconds>(norm.fabric_time - norm.fabric_time_at_start);
    TestWhetherWorkVaries(trial, kLongestFault);
    if (whole_run > kLongestFault) TestWhetherWorkVaries(trial, whole_run);
  }
}

void ProgramRunner::TestWhetherWorkVaries(search::Trial trial, Duration pause) {
  if (work_varies_) return;
  for (sim::Rule& rule : trial.rules) rule = PauseInPlaceOf(rule, pause, request_);
  RunOrders(
      1, [&](uint64_t /*index*/) { return OrderFor(trial); },
      [&](uint64_t /*index*/, const Order& /*order*/, const Outcome& outcome) {
        const Norm& norm = *NormOf(trial);
        work_varies_ = DidLessWork(norm, outcome.result) &&
                       (pause == kLongestFault || HasOnlyReadLess(norm, outcome.result));
        return std::nullopt;
      },
      {}, "runs with a pause for a fault");
}

}  // namespace simverbs::harness
