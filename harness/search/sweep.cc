#include "search/sweep.h"

#include <algorithm>
#include <iterator>
#include <numeric>
#include <set>
#include <utility>

#include "absl/numeric/int128.h"

namespace simverbs::harness {
namespace {

using scheduler::Point;

constexpr uint64_t kSampleOfALoop = 8;
constexpr uint64_t kSampleOfPreemptionsAlone = 256;
// The random schedules of the second stage are spread over its first rounds.
constexpr uint64_t kSchedules = 90;
constexpr uint64_t kSchedulesInARound = 30;
constexpr uint64_t kMoreSchedules = 600;

}  // namespace

Sweep::Sweep(const Request& request, const std::vector<const Norm*>& norms, sim::FaultFilter filter)
    : request_(request),
      norms_(norms),
      filter_(std::move(filter)),
      random_(request.settings.seed, sim::Stream::kSearch, 0),
      scouts_(request.settings.seed),
      rest_(request.settings.seed) {
  for (const Norm* norm : norms_) {
    search::Trial trial = norm->reference.trial;
    if (request.settings.is_deterministic)
      follow_ups_.try_emplace(trial.nic, request, *norm, filter_, scouts_, rest_);
    for (size_t others = 0; others < search::kOtherSeeds; ++others) {
      ++trial.seed;
      rest_.AddToRound(trial, 2);
    }
    AddFaults(*norm);
    if (!filter_.SkipsSchedules()) AddSchedules(*norm);
  }
}

// The first two, the last two, and some between.
std::vector<uint64_t> Sweep::SampleOf(uint64_t count, uint64_t most) {
  std::set<uint64_t> sample;
  if (count > most) sample = {1, 2, count - 1, count};
  while (sample.size() < std::min(count, most))
    sample.insert(count > most ? 1 + random_.Below(count) : sample.size() + 1);
  return {sample.begin(), sample.end()};
}

void Sweep::AddFaults(const Norm& norm) {
  for (const sim::Census::Site& site : norm.reference.census.sites) AddFaultsAt(norm, site);
  AddFaultsAtWaits(norm);
  for (const sim::Rule& fault : TimedFaults(request_, norm, filter_))
    AddFault(norm, fault, Novelty::kNewPlace);
}

void Sweep::AddFault(const Norm& norm, const sim::Rule& fault, Novelty novelty) {
  search::Trial trial = norm.reference.trial;
  trial.rules = {fault};
  const bool is_first = novelty == Novelty::kNewPlace && fault.trigger != sim::Trigger::kAt;
  const bool is_a_scout =
      is_first && !follow_ups_.empty() && (IsScouting(fault) || IsALongWait(request_, fault));
  // The earliest scenario becomes a finding's example, and a fault in a verb makes the plainer one.
  (is_a_scout ? scouts_ : rest_)
      .Add(std::move(trial), IsAtAWait(fault) ? Novelty::kNewState : novelty);
  has_faults_ = true;
}

void Sweep::AddFaultsAt(const Norm& norm, const sim::Census::Site& site) {
  std::map<uint64_t, Novelty> occurrences;
  for (const uint64_t nth : SampleOf(site.count, kSampleOfALoop))
    occurrences[nth] = nth <= 2 || nth == site.count ? Novelty::kNewState : Novelty::kRepeat;
  KnownLandmarks known;
  for (const server::Landmark& event : norm.course.landmarks) {
    if (event.kind == server::Landmark::Kind::kEvent && IsSameEvent(WhenOf(event), site.when) &&
        event.nth <= site.count)
      occurrences[event.nth] = known.AddPlace(event) ? Novelty::kNewPlace : Novelty::kNewState;
  }

  std::vector<uint64_t> sample;
  for (const auto& [nth, novelty] : occurrences) {
    sample.push_back(nth);
    if (novelty != Novelty::kNewPlace || follow_ups_.empty()) continue;
    for (const sim::Rule& fault : LongWaitsAt(site.when, filter_))
      AddFault(norm, AtOccurrence(fault, nth), novelty);
  }
  for (const sim::Rule& fault :
       FaultsAtEvent(request_, site.when, norm.reference.census, filter_)) {
    for (const auto& [nth, novelty] : occurrences)
      AddFault(norm, AtOccurrence(fault, nth), novelty);
    search::Trial trial = norm.reference.trial;
    trial.rules = {fault};
    AddMiddle(std::move(trial), sample, site.count);
  }
}

// The first wait at each place and in each state stands for the others.
void Sweep::AddFaultsAtWaits(const Norm& norm) {
  for (const server::Landmark& event : norm.course.landmarks) {
    if (event.kind != server::Landmark::Kind::kEvent || !IsAtAWait(WhenOf(event))) continue;
    for (const sim::Rule& fault :
         FaultsAtEvent(request_, WhenOf(event), norm.reference.census, filter_)) {
      if (fault.effect != sim::Effect::kFail || event.detail == server::kInterruptible)
        AddFault(norm, fault, Novelty::kNewPlace);
    }
  }
}

// Beside the faults, single preemptions are tried only for the two commonest races: a thread that
// starts late, and a completion that lands just after an empty poll. Like the other seeds, the
// second is tried whichever faults are asked for.
void Sweep::AddSchedules(const Norm& norm) {
  constexpr size_t kMostThreads = 16;
  const bool are_alone = filter_.AsksOnlyForSchedules();
  std::map<Point, size_t> threads;
  for (const auto& [party, point, count] : norm.reference.points) {
    has_preemptions_ = filter_.AllowsSchedules();
    const bool is_common =
        point == Point::kEmptyPoll || (has_preemptions_ && point == Point::kStart);
    if (!are_alone && (!is_common || ++threads[point] > kMostThreads)) continue;
    search::Trial trial = norm.reference.trial;
    const Duration wait = IsAdapterPoint(point) ? scheduler::kLongestWaitOfAnAdapter
                                                : scheduler::kLongestWaitOfAThread;
    trial.schedule = {{.party = party, .point = point, .wait = wait}};
    const std::vector<uint64_t> sample =
        SampleOf(count, are_alone ? kSampleOfPreemptionsAlone : kSampleOfALoop);
    for (const uint64_t nth : sample) {
      trial.schedule->front().nth = nth;
      rest_.AddToRound(trial, nth == 1 ? 1 : 3);
    }
    // Those that were not asked for are not missed.
    if (are_alone) AddMiddle(trial, sample, count);
  }
  if (are_alone || !has_preemptions_) return;
  for (uint64_t number = 0; number < kSchedules; ++number)
    rest_.AddToRound(RandomSchedule(norm, number),
                     static_cast<uint32_t>(1 + number / kSchedulesInARound));
}

search::Trial Sweep::RandomSchedule(const Norm& norm, uint64_t number) const {
  search::Trial trial = norm.reference.trial;
  sim::Random random(trial.seed, sim::Stream::kSchedule, number);
  trial.strategy = scheduler::kStrategies[number % scheduler::kStrategies.size()];
  trial.schedule = DrawSchedule(*trial.strategy, norm.reference.points, random);
  return trial;
}

void Sweep::AddMiddle(search::Trial trial, std::vector<uint64_t> sample, uint64_t count) {
  const uint64_t left_out = count - sample.size();
  if (left_out == 0) return;
  middles_.push_back({trials_in_middles_, std::move(trial), std::move(sample)});
  trials_in_middles_ += left_out;
}

search::Trial Sweep::Middle::At(uint64_t place) const {
  uint64_t nth = place - first + 1;
  for (const uint64_t taken : sample) {
    if (taken <= nth) ++nth;
  }
  search::Trial made = trial;
  if (made.rules.empty()) {
    made.schedule->front().nth = nth;
  } else {
    made.rules = {AtOccurrence(made.rules.front(), nth)};
  }
  return made;
}

// Steps of the golden ratio visit each once, and are spread evenly wherever the budget ends them.
search::Trial Sweep::MiddleAt(uint64_t position) const {
  auto step = static_cast<uint64_t>(static_cast<double>(trials_in_middles_) * 0.618034);
  while (std::gcd(step, trials_in_middles_) != 1) ++step;
  const auto place = static_cast<uint64_t>(absl::uint128(position) * step % trials_in_middles_);
  return std::prev(std::ranges::upper_bound(middles_, place, {}, &Middle::first))->At(place);
}

uint64_t Sweep::RunScouts(ProgramRunner& runner, search::Shard shard, search::Tally& tally) {
  const std::vector<search::Trial> trials = scouts_.TakeInOrder();
  uint64_t left = shard.ShareOf(trials.size());
  // They are learnt from in the order of the plan, whichever ends first.
  std::map<uint64_t, Scouted> ended;
  uint64_t next_to_learn = 0;
  runner.Scout(trials, [&](uint64_t index, search::Judgement judgement, const RunResult& result) {
    const search::Trial& trial = trials[index];
    ended[index] = {trial, result.course,
                    result.program.succeeded() && !DidLessWork(*runner.NormOf(trial), result),
                    judgement.fired.size() == trial.rules.size(), judgement.violation.has_value()};
    while (const auto next = ended.extract(next_to_learn)) {
      follow_ups_.at(next.mapped().trial.nic).Learn(next.mapped());
      ++next_to_learn;
    }
    if (!shard.Has(index)) return;
    tally.Add(next_index_ + index, trial, std::move(judgement));
    --left;
  });
  next_index_ += trials.size();
  return left;
}

uint64_t Sweep::RunStage(ProgramRunner& runner, uint64_t count, const search::Runner::Make& make,
                         search::Shard shard, search::Tally& tally) {
  return RunShare(runner, count, make, shard, tally,
                  std::exchange(next_index_, next_index_ + count));
}

Sweep::LeftOut Sweep::Run(ProgramRunner& runner, search::Shard shard, search::Tally& tally) {
  LeftOut left_out{.unsampled = shard.ShareOf(trials_in_middles_)};
  while (!scouts_.empty()) left_out.unreached += RunScouts(runner, shard, tally);
  const std::vector<search::Trial> rest = rest_.TakeInOrder();
  left_out.unreached += RunStage(
      runner, rest.size(), [&](uint64_t index) { return rest[index]; }, shard, tally);
  if (!request_.search->budget || left_out.unreached != 0) return left_out;

  const bool has_random_schedules = has_preemptions_ && !filter_.AsksOnlyForSchedules();
  const auto schedule_at = [&](uint64_t index) {
    return RandomSchedule(*norms_[index % norms_.size()], kSchedules + index / norms_.size());
  };
  RunStage(runner, has_random_schedules ? kMoreSchedules : 0, schedule_at, shard, tally);
  left_out.unsampled = RunStage(
      runner, trials_in_middles_, [&](uint64_t index) { return MiddleAt(index); }, shard, tally);
  return left_out;
}

}  // namespace simverbs::harness
