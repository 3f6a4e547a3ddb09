#include "search/follow_ups.h"

#include <algorithm>
#include <chrono>

#include "search/fault_choice.h"
#include "simverbs/text/format.h"

namespace simverbs::harness {
namespace {

using namespace std::chrono_literals;
using sim::Effect;
using sim::Rule;

// Enough to outlast a few retries, and enough to use up a pool.
constexpr uint64_t kLengthsOfALastingFault[] = {8, 300};
constexpr uint64_t kRecurrences = 16;

search::Trial With(search::Trial trial, std::vector<Rule> rules) {
  trial.rules = std::move(rules);
  return trial;
}

// The fault at occurrence `first`, and again at the same point of each retry.
std::vector<Rule> Recurring(const Rule& fault, uint64_t first, uint64_t period) {
  std::vector<Rule> rules;
  for (uint64_t i = 0; i < kRecurrences; ++i)
    rules.push_back(AtOccurrence(fault, first + i * period));
  return rules;
}

// The less new the place is, the fewer faults it gets.
bool IsWorthASecondFault(const Rule& fault, const server::Landmark& event, Novelty novelty) {
  const bool is_a_failed_call = fault.effect == Effect::kFail;
  if (novelty == Novelty::kRepeat) return is_a_failed_call && !IsAtAWait(fault);
  // While it sleeps, any news may find it unready.
  if (IsAtAWait(fault)) return !is_a_failed_call || event.detail == server::kInterruptible;
  return novelty == Novelty::kNewPlace || IsScouting(fault);
}

uint64_t CountFlushesOn(const std::string& host, const server::Course& course) {
  const auto flushes = std::ranges::find(course.flushes, host, &server::EventCount::host);
  return flushes != course.flushes.end() ? flushes->count : 0;
}

}  // namespace

FollowUps::FollowUps(const Request& request, const Norm& norm, const sim::FaultFilter& filter,
                     Agenda& scouts, Agenda& rest)
    : request_(request), norm_(norm), filter_(filter), scouts_(scouts), rest_(rest) {
  for (const server::Landmark& landmark : norm.course.landmarks) {
    known_.AddPlace(landmark);
    known_.AddState(landmark);
  }
}

void FollowUps::Learn(const Scouted& scout) {
  const auto outage = std::ranges::find(outages_by_control_, scout.trial.rules,
                                        [](const auto& each) { return each.first; });
  if (outage != outages_by_control_.end()) {
    CompareOutage(scout, outage->second);
    outages_by_control_.erase(outage);
    return;
  }
  if (scout.trial.rules.size() == kRecurrences) return CompareRecurrence(scout);
  if (!scout.have_all_fired) return;
  const Rule& fault = scout.trial.rules.front();
  if (fault.effect == Effect::kReboot || fault.effect == Effect::kRemoveDevice)
    return AddRestartThatIsHeardLate(scout);
  // Whatever followed a violation would only repeat it.
  if (scout.has_a_violation) return;
  AddFaultsDuringRecovery(scout);
  if (IsALongWait(request_, fault)) AddLateArrivals(scout);
  if (fault.effect == Effect::kFail || fault.effect == Effect::kStatus) AddLastingFault(scout);
  if (!scout.has_survived || !HasReconnected(scout)) return;
  if (fault.effect == Effect::kStatus) AddRecurrence(scout);
  if (fault.effect == Effect::kKill && !request_.survives) AddOtherOutages(scout);
}

bool FollowUps::HasReconnected(const Scouted& scout) const {
  return std::ranges::any_of(scout.course.events, [&](const server::EventCount& each) {
    const bool connects = each.call == sim::Call::kConnect || each.call == sim::Call::kModifyQp;
    const Rule when{.trigger = each.trigger, .host = each.host, .call = each.call};
    return each.trigger == sim::Trigger::kCall && connects && !request_.IsServersHost(each.host) &&
           each.count > CountOf(when, norm_.course);
  });
}

// A known place is new again in a new state, and on a second connection. A program may remember why
// it is dialling again, so that connection is repeated after each kind of first fault.
void FollowUps::AddFaultsDuringRecovery(const Scouted& scout) {
  const bool has_reconnected = HasReconnected(scout);
  const Rule& first = scout.trial.rules.front();
  for (const server::Landmark& event : scout.course.landmarks) {
    if (event.kind != server::Landmark::Kind::kEvent || !event.is_after_a_fault) continue;
    const bool is_new_place = known_.AddPlace(event);
    const bool is_new_state = known_.AddState(event);
    const bool is_redone = has_reconnected && redone_.AddPlace(event);
    const bool is_redone_after_its_like =
        has_reconnected && redone_after_[{first.effect, VictimOf(first)}].AddPlace(event);
    // A server that has been started again does what it did the first time.
    if (!is_new_place && first.effect == Effect::kKill && HostOf(event.host) == VictimOf(first))
      continue;
    if (is_new_place) {
      AddSecondFaults(scout, event, Novelty::kNewPlace);
    } else if (is_new_state || is_redone) {
      AddSecondFaults(scout, event, Novelty::kNewState);
    } else if (is_redone_after_its_like) {
      AddSecondFaults(scout, event, Novelty::kRepeat);
    }
  }
}

void FollowUps::AddSecondFaults(const Scouted& scout, const server::Landmark& event,
                                Novelty novelty) {
  for (const Rule& fault :
       FaultsAtEvent(request_, WhenOf(event), norm_.reference.census, filter_)) {
    if (!IsWorthASecondFault(fault, event, novelty)) continue;
    rest_.Add(With(scout.trial, {scout.trial.rules.front(), AtOccurrence(fault, event.nth)}),
              novelty);
  }
}

// The awaited thing comes while the program acts on its timeout, or once it has gone on. A program
// that polls shows only later that it has given up, so for it the thing comes a little earlier too.
void FollowUps::AddLateArrivals(const Scouted& scout) {
  for (const Duration timeout : scout.course.timeouts) {
    for (const Duration margin : {Duration(2us), Duration(1ms), Duration(-50us), Duration(-1ms)}) {
      Rule fault = scout.trial.rules.front();
      fault.duration = std::chrono::ceil<std::chrono::microseconds>(timeout) + margin;
      if (fault.duration > kLongestFault && fault.duration < kLongWait)
        rest_.AddToRound(With(scout.trial, {fault}), 0);
    }
  }
}

void FollowUps::AddLastingFault(const Scouted& scout) {
  Rule fault = scout.trial.rules.front();
  const uint64_t first = fault.which.first;
  // It cannot last for a program that never tries again.
  if (CountOf(fault, scout.course) <= first) return;
  for (const uint64_t length : kLengthsOfALastingFault) {
    fault.which = sim::Which::Range(first, first + length - 1);
    rest_.Add(With(scout.trial, {fault}),
              scout.has_survived ? Novelty::kNewPlace : Novelty::kNewState);
  }
}

// A program that wears out may just as well have reached its own limit on retries. But such a limit
// does not care which of the requests in flight fails, once one has succeeded and so may have reset
// it. So the last of them, which takes no other with it, is tried first as a control.
void FollowUps::AddRecurrence(const Scouted& scout) {
  constexpr uint64_t kFewestInFlight = 3;
  const Rule& fault = scout.trial.rules.front();
  const uint64_t in_flight = 1 + CountFlushesOn(fault.host, scout.course);
  const bool were_all_redone =
      CountOf(fault, scout.course) == CountOf(fault, norm_.course) + in_flight;
  if (in_flight < kFewestInFlight || !were_all_redone) return;
  scouts_.AddToRound(
      With(scout.trial, Recurring(fault, fault.which.first + in_flight - 1, in_flight)), 0);
}

// It is the second request of each attempt that now fails.
void FollowUps::CompareRecurrence(const Scouted& control) {
  const Rule& fault = control.trial.rules.front();
  const uint64_t period = control.trial.rules[1].which.first - fault.which.first;
  search::Trial trial =
      With(control.trial, Recurring(fault, fault.which.first - (period - 2), period));
  if (control.has_survived && control.have_all_fired)
    trial.precedent = Format(
        "it survives %" PRIu64 " such faults when no other request is in flight", kRecurrences);
  rest_.AddToRound(std::move(trial), 0);
}

// A program that dials again when its server is restarted is meant to ride out an outage.
void FollowUps::AddOtherOutages(const Scouted& scout) {
  Rule fault = scout.trial.rules.front();
  for (const Effect effect : {Effect::kReboot, Effect::kRemoveDevice}) {
    fault.effect = effect;
    if (filter_.Allows(fault)) scouts_.AddToRound(With(scout.trial, {fault}), 0);
  }
}

// A program hears of a restart at once, but of another outage only when its retries have run out.
// By then a deadline of its own may have passed. So as a control, it hears of the restart just as
// late. One that hears nothing at all may rightly give up.
void FollowUps::AddRestartThatIsHeardLate(const Scouted& outage) {
  const auto news =
      std::ranges::find_if(outage.course.landmarks, [&](const server::Landmark& each) {
        return each.is_an_error && each.is_after_a_fault && !request_.IsServersHost(each.host);
      });
  if (outage.has_survived || news == outage.course.landmarks.end()) return;
  Rule restart = outage.trial.rules.front();
  restart.effect = Effect::kKill;
  const Duration delay = std::chrono::ceil<std::chrono::milliseconds>(news->since_the_fault) + 1ms;
  const std::vector<Rule> control = {restart, PauseInPlaceOf(restart, delay, request_)};
  if (!filter_.Allows(control.back())) return;
  outages_by_control_.emplace_back(control, outage.trial.rules.front());
  scouts_.AddToRound(With(outage.trial, control), 0);
}

void FollowUps::CompareOutage(const Scouted& control, const Rule& outage) {
  if (!control.has_survived || !control.have_all_fired) return;
  search::Trial trial = With(control.trial, {outage});
  trial.precedent =
      "it survives a restart of the server on " + VictimOf(outage) + " at the same point";
  rest_.AddToRound(std::move(trial), 0);
}

}  // namespace simverbs::harness
