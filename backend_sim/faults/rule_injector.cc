#include "simverbs/faults/rule_injector.h"

#include <algorithm>
#include <cassert>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "simverbs/text/words.h"

namespace simverbs::sim {
namespace {

size_t EventIndex(Trigger trigger, Call call = {}) {
  if (trigger == Trigger::kCall) return std::size(kTriggers) + static_cast<size_t>(call);
  return static_cast<size_t>(trigger);
}

bool Selects(const Which& which, uint64_t nth, Random& random) {
  if (nth < which.first || nth > which.last) return false;
  if (which.period != 0 && nth % which.period != 0) return false;
  return which.per_million == 0 || random.Below(1'000'000) < which.per_million;
}

// The first occurrence after `nth` that `which` might select.
uint64_t NextCandidate(const Which& which, uint64_t nth) {
  if (nth >= which.last) return Which::kNoEnd;
  if (nth < which.first) return which.first;
  return which.period != 0 ? nth - nth % which.period + which.period : nth + 1;
}

// A rule's luck comes from what it says and not from its place, so that taking other rules away, as
// shrinking does, leaves it the same.
uint64_t Fingerprint(const Rule& rule, std::string_view host) {
  uint64_t sum = 0;
  for (const char letter : host) sum = Mix(sum + static_cast<uint8_t>(letter));
  for (const uint64_t part : {uint64_t{EventIndex(rule.trigger, rule.call)}, rule.which.first,
                              uint64_t{rule.which.per_million}, static_cast<uint64_t>(rule.effect)})
    sum = Mix(sum + part);
  return sum;
}

// Whether the rule can change anything about a request of that length.
bool Reaches(const Rule& rule, uint32_t length) {
  if (rule.effect == Effect::kPatch) return rule.bytes < length;
  if (rule.effect == Effect::kCorrupt) return length != 0;
  if (rule.effect == Effect::kResize && rule.trigger == Trigger::kRecv) return rule.bytes <= length;
  return true;
}

// A change to the payload counts as fired only once it is made, as the message may never be sent,
// or be shorter than its receive.
void AddToTamper(const Rule& rule, Random& random, uint32_t length, Tamper& tamper, bool& fired) {
  if (rule.effect == Effect::kPatch) {
    const auto bytes = std::as_bytes(std::span(rule.patch));
    tamper.patches.push_back({rule.bytes, {bytes.begin(), bytes.end()}, &fired});
    return;
  }
  if (rule.effect == Effect::kCorrupt) {
    // A receive's message may be shorter than its buffer, so it is struck in its first byte.
    tamper.flip = {random.Below(rule.trigger == Trigger::kRecv ? 8 : uint64_t{length} * 8), &fired};
    return;
  }
  fired = true;
  if (rule.effect == Effect::kResize) tamper.length = static_cast<uint32_t>(rule.bytes);
  if (rule.effect == Effect::kBadKey) tamper.bad_key = true;
  if (rule.effect == Effect::kStatus) tamper.status = rule.status;
  if (rule.effect == Effect::kHold) tamper.hold += rule.duration;
}

}  // namespace

bool Names(std::string_view name, const HostView& host) {
  const std::string_view full = host.config.name;
  if (!(full.size() == name.size() || (full.size() > name.size() && full[name.size()] == '/')))
    return false;
  return Lower(full.substr(0, name.size())) == Lower(name);
}

std::string MissingHostOf(const Core& core, const Rule& rule) {
  for (const std::string& name : {rule.host, rule.target, rule.to}) {
    bool found = name.empty();
    for (HostIndex host = 0; host < core.host_count() && !found; ++host)
      found = Names(name, core.host(host));
    if (!found) return name;
  }
  return "";
}

RuleInjector::RuleInjector(Core& core) : core_(core) { core.SetInjector(this); }

RuleInjector::~RuleInjector() {
  for (Pending& pending : pending_) core_.Cancel(pending.timer);
  core_.SetInjector(nullptr);
}

void RuleInjector::Add(Rule rule) {
  std::string host = Lower(rule.host);
  const Random random(core_.seed(), Stream::kFaults, Fingerprint(rule, host));
  Armed& armed = rules_.emplace_back(Armed{std::move(rule), std::move(host), random});
  if (armed.rule.trigger == Trigger::kAt)
    return Defer(std::max(armed.rule.at - core_.now(), Duration::zero()), {.armed = &armed});
  for (HostState& state : hosts_)
    state.tallies[EventIndex(armed.rule.trigger, armed.rule.call)].next_due = 0;
}

std::vector<Rule> RuleInjector::Fired() const {
  std::vector<Rule> fired;
  for (const Armed& armed : rules_) {
    if (armed.fired) fired.push_back(armed.rule);
  }
  return fired;
}

bool RuleInjector::HasSeenEvent(const Armed& armed) const {
  if (!armed.rule.to.empty())
    return std::ranges::any_of(
        armed.counts, [&](const auto& count) { return count.second >= armed.rule.which.first; });
  for (HostIndex host = 0; host < core_.host_count(); ++host) {
    if (Names(armed.host, core_.host(host)) &&
        CountOf(host, armed.rule.trigger, armed.rule.call) >= armed.rule.which.first)
      return true;
  }
  return false;
}

std::vector<Rule> RuleInjector::Unfired() const {
  std::vector<Rule> unfired;
  for (const Armed& armed : rules_) {
    if (armed.fired || (!IsCertain(armed.rule) && MissingHostOf(core_, armed.rule).empty()))
      continue;
    // A hop with a small MTU has done its job if every packet fitted.
    if (armed.rule.effect == Effect::kDropOver && HasSeenEvent(armed)) continue;
    unfired.push_back(armed.rule);
  }
  return unfired;
}

uint64_t RuleInjector::CountOf(HostIndex host, Trigger trigger, Call call) const {
  return host < hosts_.size() ? hosts_[host].tallies[EventIndex(trigger, call)].count : 0;
}

inline bool RuleInjector::IsDue(HostIndex host, size_t event) {
  if (host >= host_count_) return true;
  Tally& tally = hosts_[host].tallies[event];
  return ++tally.count >= tally.next_due;
}

template <typename Act>
void RuleInjector::Match(HostIndex host, size_t event, uint32_t qp_num, HostIndex destination,
                         Act act) {
  const bool is_new = host >= host_count_;
  // Sized for all hosts, so that no fault which is struck below moves `state`.
  host_count_ = core_.host_count();
  hosts_.resize(host_count_);
  HostState& state = hosts_[host];
  if (is_new) ++state.tallies[event].count;
  if (state.rules_seen != rules_.size()) {
    for (; state.rules_seen != rules_.size(); ++state.rules_seen) {
      Armed& armed = rules_[state.rules_seen];
      if (armed.rule.trigger != Trigger::kAt && Names(armed.host, core_.host(host)))
        state.rules.push_back(&armed);
    }
  }

  const uint64_t nth = state.tallies[event].count;
  uint64_t next_due = Which::kNoEnd;
  for (Armed* armed : state.rules) {
    const Rule& rule = armed->rule;
    if (EventIndex(rule.trigger, rule.call) != event) continue;
    if (rule.to.empty()) {
      next_due = std::min(next_due, NextCandidate(rule.which, nth));
      if (!Selects(rule.which, nth, armed->random)) continue;
    } else {
      next_due = nth + 1;
      if (destination == kNoHost || !Names(rule.to, core_.host(destination))) continue;
      if (!Selects(rule.which, ++armed->counts[host], armed->random)) continue;
    }
    if (TraitsOf(rule.effect).subject == Subject::kHost) {
      Aim(*armed, host, qp_num);
    } else if (act(*armed)) {
      NoteFired(*armed, host);
    }
  }
  state.tallies[event].next_due = next_due;
}

void RuleInjector::NoteFired(Armed& armed, HostIndex host) {
  armed.fired = true;
  core_.NoteFault(host, armed.rule);
}

int RuleInjector::OnCall(HostIndex host, Call call) {
  const size_t event = EventIndex(Trigger::kCall, call);
  return IsDue(host, event) ? MatchCall(host, event) : 0;
}

[[gnu::noinline]] int RuleInjector::MatchCall(HostIndex host, size_t event) {
  int error = 0;
  Match(host, event, 0, kNoHost, [&](const Armed& armed) {
    error = armed.rule.error;
    return true;
  });
  return error;
}

std::unique_ptr<Tamper> RuleInjector::OnRequest(HostIndex host, uint32_t qp_num, Trigger kind,
                                                uint32_t length) {
  const auto event = static_cast<size_t>(kind);
  return IsDue(host, event) ? MatchRequest(host, event, qp_num, length) : nullptr;
}

[[gnu::noinline]] std::unique_ptr<Tamper> RuleInjector::MatchRequest(HostIndex host, size_t event,
                                                                     uint32_t qp_num,
                                                                     uint32_t length) {
  std::vector<Armed*> selected;
  Match(host, event, qp_num, kNoHost, [&](Armed& armed) {
    selected.push_back(&armed);
    return false;
  });
  // The other rules act on the request as it is after a resize.
  std::ranges::stable_partition(
      selected, [](const Armed* armed) { return armed->rule.effect == Effect::kResize; });
  std::unique_ptr<Tamper> tamper;
  for (Armed* armed : selected) {
    if (!Reaches(armed->rule, length)) continue;
    if (!tamper) tamper = std::make_unique<Tamper>();
    AddToTamper(armed->rule, armed->random, length, *tamper, armed->fired);
    length = tamper->length.value_or(length);
    core_.NoteFault(host, armed->rule);
  }
  return tamper;
}

Verdict RuleInjector::OnPacket(const Packet& packet) {
  const size_t event = EventIndex(packet.is_cm() ? Trigger::kCm : Trigger::kPacket);
  return IsDue(packet.source, event) ? MatchPacket(packet, event) : Verdict{};
}

[[gnu::noinline]] Verdict RuleInjector::MatchPacket(const Packet& packet, size_t event) {
  Verdict verdict;
  Match(packet.source, event, packet.is_cm() ? 0 : packet.source_qp, packet.route.destination,
        [&](const Armed& armed) {
          const Rule& rule = armed.rule;
          if (rule.effect == Effect::kDropOver && packet.wire_bytes() <= rule.bytes) return false;
          if (rule.effect == Effect::kDrop || rule.effect == Effect::kDropOver) verdict.drop = true;
          if (rule.effect == Effect::kDuplicate) verdict.duplicate = true;
          verdict.delay = std::min(verdict.delay + rule.duration, kMaxDuration);
          return true;
        });
  return verdict;
}

// Strikes the rule's target; or the trigger's host; or, where there is neither, every host.
void RuleInjector::Aim(Armed& armed, HostIndex trigger_host, uint32_t qp_num) {
  const Rule& rule = armed.rule;
  const bool must_wait =
      TraitsOf(rule.trigger).subject == Subject::kPacket && !TraitsOf(rule.effect).instant;
  for (HostIndex host = 0; host < core_.host_count(); ++host) {
    const bool own = host == trigger_host;
    const bool aimed_at =
        rule.target.empty() ? own || trigger_host == kNoHost : Names(rule.target, core_.host(host));
    if (!aimed_at) continue;
    if (must_wait) {
      Defer({}, {.armed = &armed, .host = host, .qp_num = own ? qp_num : 0});
    } else {
      Strike(armed, host, own ? qp_num : 0);
    }
  }
}

bool RuleInjector::HasVictim(Effect effect, HostIndex host, uint32_t qp_num) const {
  if (effect == Effect::kFlush || effect == Effect::kCqOverrun) return core_.HasQps(host, qp_num);
  return effect != Effect::kDisconnect || core_.HasConnections(host, qp_num);
}

void RuleInjector::Strike(Armed& armed, HostIndex host, uint32_t qp_num) {
  const Rule& rule = armed.rule;
  if (!HasVictim(rule.effect, host, qp_num)) return;
  NoteFired(armed, host);
  switch (rule.effect) {
    case Effect::kFlush: return core_.FlushQps(host, qp_num);
    case Effect::kDisconnect: return core_.DisconnectIds(host, qp_num);
    case Effect::kReject: return core_.RejectRequests(host);
    case Effect::kRemoveDevice: return core_.RemoveDevice(host);
    case Effect::kCqOverrun: return core_.OverrunCqs(host, qp_num);
    case Effect::kGidChange: return core_.ChangeGids(host);
    case Effect::kCrash: return core_.Crash(host);
    case Effect::kPause: {
      // A paused host's adapter goes on, and could make a rule that repeats prolong it for ever.
      const Time paused_until = core_.host(host).paused_until;
      const bool repeats = rule.which.first != rule.which.last;
      if (repeats && paused_until != Time::zero() && paused_until >= core_.now()) return;
      return core_.Pause(host, core_.now() + rule.duration);
    }
    case Effect::kLinkDown:
      core_.CutLink(host);
      if (rule.duration != Duration::zero()) Defer(rule.duration, {.host = host});
      return;
    default: assert(false && "an effect on a host needs a case here");
  }
}

void RuleInjector::Defer(Duration delay, Pending pending) {
  const auto at = pending_.insert(pending_.end(), pending);
  at->injector = this;
  at->self = at;
  at->timer.Bind<&Pending::OnDue>(&*at);
  core_.Schedule(at->timer, core_.now() + delay);
}

void RuleInjector::Pending::OnDue() {
  if (armed == nullptr) {
    injector->core_.RestoreLink(host);
  } else if (host == kNoHost) {
    injector->Aim(*armed, kNoHost, 0);
  } else {
    injector->Strike(*armed, host, qp_num);
  }
  injector->pending_.erase(self);
}

}  // namespace simverbs::sim
