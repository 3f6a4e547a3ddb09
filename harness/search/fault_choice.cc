#include "search/fault_choice.h"

#include <algorithm>
#include <string>

namespace simverbs::harness {
namespace {

using sim::Effect;
using sim::Rule;
using sim::Trigger;

// The catalogue's times are for code that takes none. A program's own delays would drown them.
constexpr int kStretch = 20;

bool IsTimedOutage(const Rule& rule) {
  return rule.duration != Duration::zero() &&
         (TraitsOf(rule.effect).is_outage || rule.effect == Effect::kRemoveDevice);
}

// A server's command can be started again. The program is the test, and is only ever ended.
bool CanEndProcessesOf(const Request& request, const Rule& rule) {
  if (request.IsServersHost(VictimOf(rule))) return true;
  return rule.duration == Duration::zero() && request.programs_host() &&
         VictimOf(rule) == request.settings.NameOfHost(*request.programs_host());
}

bool IsAnEventOfAConnection(const Rule& when) {
  return when.trigger != Trigger::kPacket && when.trigger != Trigger::kCall;
}

bool IsOnASendQueue(const Rule& when) {
  return when.trigger == Trigger::kSend || when.trigger == Trigger::kRead ||
         when.trigger == Trigger::kWrite;
}

bool TakesAHostAway(Effect effect) {
  return EndsProcesses(effect) || effect == Effect::kRemoveDevice;
}

bool NeedsSimulatedObjects(Effect effect) {
  return effect == Effect::kFlush || effect == Effect::kCqOverrun || effect == Effect::kQpFatal ||
         effect == Effect::kDisconnect || effect == Effect::kReject ||
         effect == Effect::kAddrChange;
}

// A virtual machine has only packets and CM messages. Its queues and connections are its kernel's.
bool HasMadeCalls(const std::string& host, const sim::Census& census) {
  return std::ranges::any_of(census.sites, [&](const sim::Census::Site& site) {
    return site.when.trigger == Trigger::kCall && HostOf(site.when.host) == host;
  });
}

// The outages of `host`, at moments that are spread over the program's run.
void AddOutages(const std::string& host, const Norm& norm, std::vector<Rule>& faults) {
  constexpr int kMoments = 4;
  for (int moment = 0; moment < kMoments; ++moment) {
    const Duration part = (norm.fabric_time - norm.fabric_time_at_start) / kMoments;
    const Time at = std::chrono::ceil<std::chrono::microseconds>(norm.fabric_time_at_start +
                                                                 moment * part + part / 2);
    for (const Effect effect : {Effect::kCrash, Effect::kKill})
      faults.push_back({.at = at, .effect = effect, .target = host});
    for (const Effect effect : {Effect::kReboot, Effect::kKill, Effect::kPartition, Effect::kPause})
      faults.push_back(
          {.at = at, .effect = effect, .duration = kLongestFault / kStretch, .target = host});
  }
}

// The search skips these, since a crash and a kill with a restart cover them.
bool KillsAServerForGood(const Request& request, const Rule& rule) {
  return rule.effect == Effect::kKill && rule.duration == Duration::zero() &&
         request.IsServersHost(VictimOf(rule));
}

bool HasEvent(const sim::Census& census, Trigger trigger) {
  return std::ranges::any_of(
      census.sites, [&](const sim::Census::Site& site) { return site.when.trigger == trigger; });
}

// What can befall a connection while its program sleeps.
bool IsWorthARunAtAWait(const Rule& rule, const sim::Census& census) {
  // The others would do the same as the first few.
  constexpr ptrdiff_t kMostPeers = 4;
  if (rule.target.empty()) {
    return rule.effect == Effect::kDisconnect || rule.effect == Effect::kAddrChange ||
           rule.effect == Effect::kQpFatal;
  }
  return rule.effect == Effect::kMacChange &&
         std::ranges::find(census.hosts, rule.target) - census.hosts.begin() < kMostPeers;
}

// A fault of a whole host can strike at any event, and mostly does the same as at the next one. So
// it is tried at that host's own requests and CM messages.
bool IsWorthARun(const Request& request, const Rule& rule, const sim::Census& census) {
  if (TraitsOf(rule.effect).subject != sim::Subject::kHost) return true;
  if (NeedsSimulatedObjects(rule.effect) && !HasMadeCalls(VictimOf(rule), census)) return false;
  // A reject must be armed before the connection request arrives.
  if (rule.effect == Effect::kReject) return rule.trigger == Trigger::kCm && !rule.target.empty();
  const bool needs_the_cm = rule.effect == Effect::kDisconnect ||
                            rule.effect == Effect::kMacChange || rule.effect == Effect::kAddrChange;
  if (needs_the_cm && !HasEvent(census, Trigger::kCm)) return false;
  const bool is_infiniband = request.settings.link_layer == LinkLayer::kInfiniBand;
  if (rule.effect == (is_infiniband ? Effect::kMacChange : Effect::kSmChange)) return false;
  if (KillsAServerForGood(request, rule)) return false;
  if (IsAtAWait(rule)) return IsWorthARunAtAWait(rule, census);
  // Only a link that is already down gives ADDR_ERROR.
  if (rule.trigger == Trigger::kCall && rule.call == sim::Call::kResolveAddr)
    return rule.effect == Effect::kLinkDown && rule.target.empty();
  const bool is_aimed_at_another_host = !rule.target.empty() && !sim::LooksLikeAPart(rule.target);
  if (!is_aimed_at_another_host) return IsAnEventOfAConnection(rule);
  // The target of READs and WRITEs may have no event of its own while it is in use.
  const bool is_passive = std::ranges::none_of(census.sites, [&](const sim::Census::Site& site) {
    return HostOf(site.when.host) == VictimOf(rule) && IsOnASendQueue(site.when);
  });
  return is_passive && IsOnASendQueue(rule) && TakesAHostAway(rule.effect);
}

}  // namespace

std::string VictimOf(const Rule& rule) {
  return HostOf(rule.target.empty() ? rule.host : rule.target);
}

bool IsUnfair(const Request& request, const Rule& rule, const sim::FaultFilter& asked) {
  if (TraitsOf(rule.effect).deceives && !asked.AsksFor(rule.effect)) return true;
  // A time would not find the programs at the same point once anything before it has changed.
  if (rule.trigger == Trigger::kAt || rule.duration * kStretch > kLongestFault) return true;
  if (!request.settings.is_deterministic && !WhyNotOnTheWallClock(rule).empty()) return true;
  return EndsProcesses(rule.effect) && !sim::LooksLikeAPart(rule.target) &&
         !CanEndProcessesOf(request, rule);
}

Duration DurationInASearch(const Request& request, const Rule& rule) {
  return request.survives && IsTimedOutage(rule) ? *request.survives : rule.duration * kStretch;
}

std::vector<Rule> FaultsAtEvent(const Request& request, const Rule& when, const sim::Census& census,
                                const sim::FaultFilter& filter) {
  std::vector<Rule> faults = FaultsAt(when, census);
  std::erase_if(faults, [&](const Rule& rule) {
    return !IsWorthARun(request, rule, census) || !filter.Allows(rule) ||
           IsUnfair(request, rule, filter);
  });
  for (Rule& rule : faults) rule.duration = DurationInASearch(request, rule);
  return faults;
}

bool IsScouting(const Rule& rule) {
  switch (rule.effect) {
    case Effect::kFail:
    case Effect::kStatus:
    case Effect::kDisconnect:
    case Effect::kReject: return true;
    case Effect::kMacChange: return IsAtAWait(rule);
    case Effect::kKill: return rule.duration != Duration::zero() && rule.trigger != Trigger::kRecv;
    default: return false;
  }
}

std::vector<Rule> LongWaitsAt(const Rule& when, const sim::FaultFilter& filter) {
  std::vector<Rule> faults;
  // A stall leaves the buffer with the adapter. After a pause the request is still to be answered.
  if (IsOnASendQueue(when)) faults.push_back(sim::When(when).Stall(kLongWait));
  if (IsOnASendQueue(when) || when.trigger == Trigger::kCm)
    faults.push_back(sim::When(when).Pause(kLongWait));
  std::erase_if(faults, [&](const Rule& rule) { return !filter.Allows(rule); });
  return faults;
}

Rule PauseInPlaceOf(const Rule& fault, Duration length, const Request& request) {
  const Rule when{.trigger = fault.trigger,
                  .at = fault.at,
                  .host = fault.host,
                  .call = fault.call,
                  .which = fault.which.first};
  const std::optional<size_t> host = request.programs_host();
  return sim::When(when).Pause(length, host ? request.settings.NameOfHost(*host) : "");
}

bool IsALongWait(const Request& request, const Rule& rule) {
  return (rule.effect == Effect::kStall || rule.effect == Effect::kPause) &&
         rule.duration > kLongestFault && !IsPromisedToSurvive(request, {rule});
}

bool KeepStriking(const std::vector<Rule>& rules) {
  constexpr size_t kMostInAMix = 4;
  return rules.size() > kMostInAMix || std::ranges::any_of(rules, [](const Rule& rule) {
           return (rule.effect == Effect::kFail || rule.effect == Effect::kStatus) &&
                  rule.which.first != rule.which.last;
         });
}

std::vector<Rule> TimedFaults(const Request& request, const Norm& norm,
                              const sim::FaultFilter& filter) {
  std::vector<Rule> faults;
  if (!request.settings.is_deterministic || request.servers.empty()) return faults;
  for (size_t index = 0; index <= request.servers.size(); ++index) {
    const std::string host = request.settings.NameOfHost(index);
    if (request.IsServersHost(host))
      faults.push_back({.effect = Effect::kStrayConnection, .target = host});
    const bool has_events =
        std::ranges::any_of(norm.reference.census.sites, [&](const sim::Census::Site& site) {
          return HostOf(site.when.host) == host && IsAnEventOfAConnection(site.when);
        });
    if (norm.has_ip_traffic && !has_events) AddOutages(host, norm, faults);
  }
  std::erase_if(faults, [&](const Rule& rule) {
    return !filter.Allows(rule) || KillsAServerForGood(request, rule) ||
           (EndsProcesses(rule.effect) && !CanEndProcessesOf(request, rule));
  });
  // Without a verb or a packet between two hosts, the fabric's time never starts.
  if (norm.reference.census.sites.empty() && !norm.has_ip_traffic) faults.clear();
  for (Rule& rule : faults) rule.duration = DurationInASearch(request, rule);
  return faults;
}

// Nobody has promised that it survives two at once.
bool IsPromisedToSurvive(const Request& request, const std::vector<Rule>& fired) {
  if (!request.survives || fired.size() != 1) return false;
  const Rule& rule = fired[0];
  return rule.which.first == rule.which.last &&
         (rule.effect == Effect::kStrayConnection ||
          (IsTimedOutage(rule) && rule.duration <= *request.survives));
}

}  // namespace simverbs::harness
