#include "backend_sim/faults/rule_injector.h"

#include <algorithm>

#include "backend_sim/core/mishaps.h"
#include "backend_sim/faults/words.h"

namespace simverbs::sim {
namespace {

size_t EventIndex(Trigger trigger, Call call) {
  return trigger == Trigger::kCall ? kTriggerWords.size() + static_cast<size_t>(call)
                                   : static_cast<size_t>(trigger);
}

bool Selects(const Which& which, uint64_t nth, Random& random) {
  if (nth < which.first || nth > which.last || (which.period != 0 && nth % which.period != 0))
    return false;
  return which.per_million == 0 || random.Below(1'000'000) < which.per_million;
}

// A rule's luck comes from what it says and not from its place, so that taking other rules away,
// as shrinking does, leaves it the same.
uint64_t Fingerprint(const Rule& rule, std::string_view host) {
  uint64_t sum = 0;
  for (const char letter : host) sum = Mix(sum + static_cast<uint8_t>(letter));
  for (const uint64_t part : {uint64_t{EventIndex(rule.trigger, rule.call)}, rule.which.first,
                              uint64_t{rule.which.per_million}, static_cast<uint64_t>(rule.effect)})
    sum = Mix(sum + part);
  return sum;
}

// These only set a flag, so they are safe while a packet is being sent, and they catch it.
bool IsInstant(Effect effect) {
  return effect == Effect::kCrash || effect == Effect::kPause || effect == Effect::kLinkDown;
}

}  // namespace

RuleInjector::RuleInjector(Core& core) : core_(core) { core.injector = this; }

void RuleInjector::Add(Rule rule) {
  std::string host = Lower(rule.host);
  const Random random(core_.seed, Stream::kFaults, Fingerprint(rule, host));
  Armed& armed = rules_.emplace_back(Armed{std::move(rule), std::move(host), random});
  if (armed.rule.trigger == Trigger::kAt)
    Defer(std::max(armed.rule.at - core_.now, Duration::zero()), {.armed = &armed});
}

std::vector<Rule> RuleInjector::Fired() const {
  std::vector<Rule> fired;
  for (const Armed& armed : rules_) {
    if (armed.fired) fired.push_back(armed.rule);
  }
  return fired;
}

std::vector<Rule> RuleInjector::Unfired() const {
  std::vector<Rule> unfired;
  for (const Armed& armed : rules_) {
    const Rule& rule = armed.rule;
    // A hop with a small MTU has done its job if every packet fitted.
    const bool may_idle =
        !IsCertain(rule) ||
        (rule.effect == Effect::kDropOver &&
         std::any_of(core_.hosts.begin(), core_.hosts.end(), [&](const auto& host) {
           return Lower(host->config.name) == armed.host &&
                  CountOf(*host, rule.trigger, rule.call) >= rule.which.first;
         }));
    if (!armed.fired && !may_idle) unfired.push_back(rule);
  }
  return unfired;
}

uint64_t RuleInjector::CountOf(const Host& host, Trigger trigger, Call call) const {
  return host.index < hosts_.size() ? hosts_[host.index].counts[EventIndex(trigger, call)] : 0;
}

RuleInjector::HostState& RuleInjector::StateOf(const Host& host) {
  if (host.index >= hosts_.size()) hosts_.resize(core_.hosts.size());
  HostState& state = hosts_[host.index];
  if (state.rules_seen != rules_.size()) {
    const std::string name = Lower(host.config.name);
    state.rules.clear();
    for (Armed& armed : rules_) {
      if (armed.rule.trigger != Trigger::kAt && armed.host == name) state.rules.push_back(&armed);
    }
    state.rules_seen = rules_.size();
  }
  return state;
}

template <typename Act>
void RuleInjector::Match(Host& host, Trigger trigger, Call call, uint32_t qp_num, Act act) {
  HostState& state = StateOf(host);
  const size_t event = EventIndex(trigger, call);
  const uint64_t nth = ++state.counts[event];
  for (Armed* armed : state.rules) {
    const Rule& rule = armed->rule;
    if (EventIndex(rule.trigger, rule.call) != event || !Selects(rule.which, nth, armed->random))
      continue;
    if (ActsOnHost(rule.effect)) {
      Aim(*armed, &host, qp_num);
    } else if (act(*armed)) {
      NoteFired(*armed, host);
    }
  }
}

void RuleInjector::NoteFired(Armed& armed, const Host& host) {
  armed.fired = true;
  if (core_.Wants(Record::kFault))
    core_.Emit({.kind = Record::kFault, .host = &host, .text = ToString(armed.rule)});
}

int RuleInjector::OnCall(Host& host, Call call) {
  int error = 0;
  Match(host, Trigger::kCall, call, 0, [&](const Armed& armed) {
    error = armed.rule.error;
    return true;
  });
  return error;
}

std::unique_ptr<Tamper> RuleInjector::OnRequest(Host& host, Qp* qp, Trigger kind, uint32_t length) {
  std::unique_ptr<Tamper> tamper;
  Match(host, kind, {}, qp != nullptr ? qp->number : 0, [&](Armed& armed) {
    const Rule& rule = armed.rule;
    if (!tamper) tamper = std::make_unique<Tamper>();
    if (rule.effect == Effect::kResize) tamper->length = static_cast<uint32_t>(rule.bytes);
    if (rule.effect == Effect::kBadKey) tamper->bad_key = true;
    if (rule.effect == Effect::kStatus) tamper->status = rule.status;
    if (rule.effect == Effect::kHold) tamper->hold += rule.duration;
    if (rule.effect == Effect::kPatch) {
      const auto bytes = std::as_bytes(std::span(rule.patch));
      tamper->patches.push_back({rule.bytes, {bytes.begin(), bytes.end()}});
    }
    // A receive's message may be shorter than its buffer, but has a first byte.
    if (rule.effect == Effect::kCorrupt && length != 0)
      tamper->flipped_bit = armed.random.Below(kind == Trigger::kRecv ? 8 : uint64_t{length} * 8);
    return true;
  });
  return tamper;
}

Verdict RuleInjector::OnPacket(const Packet& packet) {
  Verdict verdict;
  const bool cm = packet.is_cm();
  Match(*packet.source, cm ? Trigger::kCm : Trigger::kPacket, {}, cm ? 0 : packet.source_qp,
        [&](const Armed& armed) {
          const Rule& rule = armed.rule;
          if (rule.effect == Effect::kDropOver && packet.wire_bytes() <= rule.bytes) return false;
          verdict.drop |= rule.effect == Effect::kDrop || rule.effect == Effect::kDropOver;
          verdict.duplicate |= rule.effect == Effect::kDuplicate;
          verdict.delay = std::min(verdict.delay + rule.duration, kMaxDuration);
          return true;
        });
  return verdict;
}

void RuleInjector::Aim(Armed& armed, Host* trigger_host, uint32_t qp_num) {
  const Rule& rule = armed.rule;
  const std::string target = Lower(rule.target);
  for (const auto& host : core_.hosts) {
    const bool own = host.get() == trigger_host;
    if (target.empty() ? trigger_host != nullptr && !own : Lower(host->config.name) != target)
      continue;
    NoteFired(armed, *host);
    if (IsPacket(rule.trigger) && !IsInstant(rule.effect)) {
      Defer({}, {.armed = &armed, .host = host.get(), .qp_num = own ? qp_num : 0});
    } else {
      Strike(rule, *host, own ? qp_num : 0);
    }
  }
}

void RuleInjector::Strike(const Rule& rule, Host& host, uint32_t qp_num) {
  switch (rule.effect) {
    case Effect::kFlush: return FlushQps(core_, host, qp_num);
    case Effect::kDisconnect: return DisconnectIds(core_, host, qp_num);
    case Effect::kReject: return RejectRequests(core_, host);
    case Effect::kRemoveDevice: return RemoveDevice(core_, host);
    case Effect::kCqOverrun: return OverrunCqs(core_, host, qp_num);
    case Effect::kCrash: return Crash(core_, host);
    case Effect::kPause:
      // A paused host's adapter goes on, and could make a rule that repeats prolong it for ever.
      if (rule.which.first != rule.which.last && host.paused_until >= core_.now &&
          host.paused_until != Time::zero())
        return;
      host.paused_until = std::max(host.paused_until, core_.now + rule.duration);
      return;
    default:
      CutLink(core_, host);
      if (rule.duration != Duration::zero()) Defer(rule.duration, {.host = &host});
  }
}

void RuleInjector::Defer(Duration delay, Pending pending) {
  const auto at = pending_.insert(pending_.end(), pending);
  at->injector = this;
  at->self = at;
  at->timer.Bind<OnDue>(&*at);
  core_.Schedule(at->timer, core_.now + delay);
}

void RuleInjector::OnDue(Core& core, Pending& pending) {
  RuleInjector& self = *pending.injector;
  if (pending.armed == nullptr) {
    RestoreLink(core, *pending.host);
  } else if (pending.host == nullptr) {
    self.Aim(*pending.armed, nullptr, 0);
  } else {
    self.Strike(pending.armed->rule, *pending.host, pending.qp_num);
  }
  self.pending_.erase(pending.self);
}

}  // namespace simverbs::sim
