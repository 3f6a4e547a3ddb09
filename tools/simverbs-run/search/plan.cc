#include "search/plan.h"

#include <algorithm>
#include <chrono>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

namespace simverbs::tools::runner {
namespace {

using sim::Effect;
using sim::Rule;
using sim::Trigger;

// The catalogue's times are for virtual time. On a real machine the scheduler would drown them.
constexpr int kStretch = 20;

Rule Stretched(Rule rule) {
  rule.duration *= kStretch;
  return rule;
}

// The faults that would show nothing about a correct program, or take too long to.
bool IsUnfair(const Rule& rule, const Request& request, const sim::FaultFilter& asked) {
  if (TraitsOf(rule.effect).deceives && !asked.AsksFor(rule.effect)) return true;
  // A time would not find the programs at the same point in a second run.
  if (rule.trigger == Trigger::kAt || Stretched(rule).duration > kLongestFault) return true;
  if (rule.effect != Effect::kCrash) return false;
  // The program cannot be blamed for what it does on a host that has crashed.
  const std::vector<std::string> servers = HostNames(request.servers.size());
  const std::string& victim = rule.target.empty() ? rule.host : rule.target;
  return std::ranges::count(servers, victim.substr(0, victim.find('/'))) == 0;
}

// A fault of a whole host can strike at any event, and mostly does the same as at the next one. So
// it is tried at that host's own requests and CM messages.
bool IsWorthARun(const Rule& rule, bool uses_cm) {
  if (TraitsOf(rule.effect).subject != sim::Subject::kHost) return true;
  // It must come before the request does.
  if (rule.effect == Effect::kReject) return rule.trigger == Trigger::kCm && !rule.target.empty();
  if (rule.effect == Effect::kDisconnect && !uses_cm) return false;
  return rule.target.empty() && rule.trigger != Trigger::kPacket && rule.trigger != Trigger::kCall;
}

// The first two, the last two, and a few between.
std::set<uint64_t> SampleOf(uint64_t count, sim::Random& random) {
  constexpr uint64_t kMostPoints = 8;
  std::set<uint64_t> points = {1, std::min<uint64_t>(2, count), std::max<uint64_t>(count - 1, 1),
                               count};
  while (points.size() < std::min(count, kMostPoints)) points.insert(1 + random.Below(count));
  return points;
}

}  // namespace

Plan::Plan(const Request& request, std::span<const Baseline> baselines)
    : seed_(request.settings.seed),
      baselines_(baselines),
      filter_(request.search->only, request.search->skip,
              HostAndRailNames(request.settings.hosts, request.settings.rails)) {
  filter_.Forbid(
      [&request, asked = filter_](const Rule& rule) { return IsUnfair(rule, request, asked); });
  for (const Baseline& baseline : baselines) AddSingleFaults(baseline);
  if (const std::optional<uint64_t> mixes = request.search->mixes) {
    trials_.clear();
    unsampled_ = 0;
    size_ = baselines.empty() ? 0 : *mixes;
    return;
  }
  // In a shuffled order, a search that its budget cuts short has still been everywhere.
  sim::Random random(seed_, sim::Stream::kSearch, 0);
  for (size_t left = trials_.size(); left > 1; --left)
    std::swap(trials_[left - 1], trials_[random.Below(left)]);
  size_ = trials_.size();
}

void Plan::AddSingleFaults(const Baseline& baseline) {
  const sim::Census& census = baseline.census;
  for (uint64_t i = 0; i < sim::kOtherSeeds; ++i)
    trials_.emplace_back(baseline.trial).seed = sim::OtherSeed(seed_, i);
  const bool uses_cm = std::ranges::any_of(census.sites, [](const sim::Census::Site& site) {
    return site.when.trigger == Trigger::kCm;
  });
  for (const sim::Census::Site& site : census.sites) {
    sim::Random random(seed_, sim::Stream::kSearch, trials_.size());
    const std::set<uint64_t> points = SampleOf(site.count, random);
    for (const Rule& rule : FaultsAt(site.when, census.hosts)) {
      if (!filter_.Allows(rule) || !IsWorthARun(rule, uses_cm)) continue;
      for (const uint64_t nth : points)
        trials_.emplace_back(baseline.trial).rules = {AtOccurrence(Stretched(rule), nth)};
      unsampled_ += site.count - points.size();
      has_faults_ = true;
    }
  }
}

Trial Plan::At(uint64_t index) const {
  if (!trials_.empty()) return trials_[index];
  sim::Random random(seed_, sim::Stream::kSearch, index);
  const Baseline& baseline = baselines_[random.Below(baselines_.size())];
  Trial trial = baseline.trial;
  trial.seed = random.Next() >> 32;
  for (const Rule& rule : RandomMix(baseline.census, filter_, random))
    trial.rules.push_back(Stretched(rule));
  return trial;
}

}  // namespace simverbs::tools::runner
