#include "search/fired_faults.h"

#include <algorithm>
#include <chrono>
#include <string>

#include "absl/strings/str_join.h"
#include "search/fault_choice.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"

namespace simverbs::harness {
namespace {

// Whether the rule is for one of a few calls or requests, and not for one turn of a loop.
bool HasATellingNumber(const sim::Rule& rule, const Norm* norm) {
  constexpr uint64_t kMostOutsideALoop = 8;
  if (norm == nullptr || TraitsOf(rule.trigger).subject == sim::Subject::kPacket) return false;
  return std::ranges::any_of(norm->reference.census.sites, [&](const sim::Census::Site& site) {
    return site.when.host == rule.host && site.when.trigger == rule.trigger &&
           site.when.call == rule.call && site.count <= kMostOutsideALoop;
  });
}

// "host0 call accept: fail, in on_request, from main". It leaves out the rule's arguments, and its
// number too, unless the program is stripped or interpreted and so has no function to name.
std::string DescribeFault(const sim::Rule& rule, const channel::CallStack& fired_in,
                          const Norm* norm) {
  constexpr size_t kMostCallers = 2;
  const std::vector<std::string> callers = server::OwnFunctionsIn(fired_in, kMostCallers);
  std::string text = rule.trigger == sim::Trigger::kAt
                         ? "a time"
                         : rule.host + " " + std::string(TraitsOf(rule.trigger).word);
  if (rule.trigger == sim::Trigger::kCall) text += " " + std::string(TraitsOf(rule.call).word);
  if (callers.empty() && HasATellingNumber(rule, norm))
    text += " " + std::to_string(rule.which.first);
  text += ": " + std::string(Name(rule.effect)) + (rule.target.empty() ? "" : " " + rule.target);
  if (TraitsOf(rule.effect).recoverable && !sim::AllRecoverable({rule}, kNever, kLongestFault))
    text += " for long";
  if (KeepStriking({rule})) text += " many times";
  return EscapeBytes(text + (callers.empty() ? "" : ", in " + absl::StrJoin(callers, ", from ")));
}

}  // namespace

void NoteFaults(const search::Trial& trial, const RunResult& result, const Norm* norm,
                search::Judgement& judgement) {
  search::Diagnosis& diagnosis = judgement.diagnosis;
  if (result.repeatability && trial.schedule) {
    for (const uint32_t place : result.repeatability->preemptions_made)
      judgement.preemptions.push_back(trial.schedule->at(place));
  }
  diagnosis.has_preemptions = !judgement.preemptions.empty();
  diagnosis.fault = diagnosis.has_preemptions ? Baseline::kAnotherSchedule : Baseline::kNoFault;
  for (const sim::Rule& rule : trial.rules) {
    const channel::FiredRule* fired = FiringOf(rule, result);
    if (fired == nullptr) continue;
    // What is judged by a precedent is found only by a search that tries the precedent's faults
    // too.
    const bool is_alone = judgement.fired.empty() && trial.precedent.empty();
    diagnosis.fault =
        is_alone ? DescribeFault(rule, fired->fired_in, norm) : Baseline::kSeveralFaults;
    judgement.fired.push_back(rule);
  }
}

bool HasRefusedToRestart(const std::vector<sim::Rule>& fired, const RunResult& result) {
  for (const sim::Rule& outage : fired) {
    const auto server = std::ranges::find(result.servers, VictimOf(outage), &ProcessEnd::host);
    if (!EndsProcesses(outage.effect) || server == result.servers.end() || !server->failed())
      continue;
    for (const sim::Rule& rule : fired) {
      const bool is_later = FiringOf(rule, result)->last_at > FiringOf(outage, result)->first_at;
      if (rule.effect == sim::Effect::kFail && HostOf(rule.host) == server->host && is_later)
        return true;
    }
  }
  return false;
}

bool WasKeptWaiting(const Request& request, const search::Trial& trial,
                    const std::vector<sim::Rule>& fired, const RunResult& result) {
  if (result.deadlocked) return false;
  // A watchdog may have been paused itself, and then takes a moment to end the program.
  const Duration grace = result.timed_out ? Duration::zero() : std::chrono::seconds(10);
  return std::ranges::any_of(fired, [&](const sim::Rule& rule) {
    const Duration since = result.fabric_time - FiringOf(rule, result)->last_at;
    if (IsALongWait(request, rule)) return since <= rule.duration + grace;
    return KeepStriking(trial.rules) && since < kLongestBackoff;
  });
}

}  // namespace simverbs::harness
