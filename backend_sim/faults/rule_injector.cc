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

// False if the rule leaves that packet alone.
bool AddToVerdict(const Rule& rule, const Packet& packet, Verdict& verdict) {
  if (rule.effect == Effect::kDropOver && packet.wire_bytes() <= rule.bytes) return false;
  if (rule.effect == Effect::kDrop || rule.effect == Effect::kDropOver) verdict.drop = true;
  if (rule.effect == Effect::kDuplicate) verdict.duplicate = true;
  verdict.delay = std::min(verdict.delay + rule.duration, kMaxDuration);
  return true;
}

bool IsAmong(const DeviceView& device, const std::vector<std::string>& names) {
  return std::ranges::any_of(names, [&](const std::string& name) { return Names(name, device); });
}

}  // namespace

bool Names(std::string_view name, const DeviceView& device) {
  const std::string_view full = device.config.name;
  if (full.size() < name.size()) return false;
  if (full.size() > name.size() && full[name.size()] != '/') return false;
  return Lower(full.substr(0, name.size())) == Lower(name);
}

std::string MissingHostOf(const Core& core, const Rule& rule) {
  for (const std::string& name : NamesIn(rule)) {
    bool found = core.topology() != nullptr && core.topology()->PartNamed(name);
    for (DeviceIndex device = 0; device < core.device_count() && !found; ++device)
      found = Names(name, core.device(device));
    if (!found) return name;
  }
  return "";
}

RuleInjector::RuleInjector(Core& core, ProgramFaults* programs) : core_(core), programs_(programs) {
  core.SetInjector(this);
}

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
  for (DeviceState& state : devices_)
    state.tallies[EventIndex(armed.rule.trigger, armed.rule.call)].next_due = 0;
}

void RuleInjector::EndFaults() {
  has_ended_ = true;
  for (Pending& pending : pending_) core_.Cancel(pending.timer);
  pending_.clear();
  for (const Standing& fault : standing_) Apply(fault, false);
  standing_.clear();
  for (DeviceIndex device = 0; device < core_.device_count(); ++device)
    core_.CancelRejection(device);
  for (NodeIndex node = 0; node < core_.node_count(); ++node) core_.EndPause(node);
}

void RuleInjector::SetAside(NodeIndex node, bool is_set_aside) {
  device_count_ = core_.device_count();
  devices_.resize(device_count_);
  for (const DeviceIndex device : core_.node(node).devices) {
    devices_[device].is_set_aside = is_set_aside;
    devices_[device].tallies = {};
  }
}

std::vector<Rule> RuleInjector::Fired() const {
  std::vector<Rule> fired;
  for (const Armed& armed : rules_) {
    if (armed.fired) fired.push_back(armed.rule);
  }
  return fired;
}

bool RuleInjector::HasSeenEvent(const Armed& armed) const {
  if (armed.part) return armed.hops >= armed.rule.which.first;
  if (!armed.rule.to.empty())
    return std::ranges::any_of(
        armed.counts, [&](const auto& count) { return count.second >= armed.rule.which.first; });
  for (DeviceIndex device = 0; device < core_.device_count(); ++device) {
    if (Names(armed.host, core_.device(device)) &&
        CountOf(device, armed.rule.trigger, armed.rule.call) >= armed.rule.which.first)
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

uint64_t RuleInjector::CountOf(DeviceIndex device, Trigger trigger, Call call) const {
  return device < devices_.size() ? devices_[device].tallies[EventIndex(trigger, call)].count : 0;
}

inline bool RuleInjector::IsDue(DeviceIndex device, size_t event) {
  if (device >= device_count_) return true;
  Tally& tally = devices_[device].tallies[event];
  return ++tally.count >= tally.next_due;
}

template <typename Act>
void RuleInjector::Match(DeviceIndex device, size_t event, uint32_t qp_num, DeviceIndex destination,
                         Act act) {
  const bool is_new = device >= device_count_;
  // Sized for all hosts, so that no fault which is struck below moves `state`.
  device_count_ = core_.device_count();
  devices_.resize(device_count_);
  DeviceState& state = devices_[device];
  if (is_new) ++state.tallies[event].count;
  if (state.rules_seen != rules_.size()) {
    for (; state.rules_seen != rules_.size(); ++state.rules_seen) {
      Armed& armed = rules_[state.rules_seen];
      if (armed.rule.trigger != Trigger::kAt && Names(armed.host, core_.device(device)))
        state.rules.push_back(&armed);
    }
  }

  const uint64_t nth = state.tallies[event].count;
  uint64_t next_due = Which::kNoEnd;
  for (Armed* armed : state.rules) {
    const Rule& rule = armed->rule;
    if (has_ended_ || state.is_set_aside || EventIndex(rule.trigger, rule.call) != event) continue;
    if (rule.to.empty()) {
      next_due = std::min(next_due, NextCandidate(rule.which, nth));
      if (!Selects(rule.which, nth, armed->random)) continue;
    } else {
      next_due = nth + 1;
      if (destination == kNoDevice || !Names(rule.to, core_.device(destination))) continue;
      if (!Selects(rule.which, ++armed->counts[device], armed->random)) continue;
    }
    if (TraitsOf(rule.effect).subject == Subject::kHost) {
      Aim(*armed, device, qp_num);
    } else if (act(*armed)) {
      NoteFired(*armed, device);
    }
  }
  state.tallies[event].next_due = next_due;
}

void RuleInjector::NoteFired(Armed& armed, DeviceIndex device) {
  armed.fired = true;
  core_.NoteFault(device, armed.rule);
}

int RuleInjector::OnCall(DeviceIndex device, Call call) {
  const size_t event = EventIndex(Trigger::kCall, call);
  return IsDue(device, event) ? MatchCall(device, event) : 0;
}

[[gnu::noinline]] int RuleInjector::MatchCall(DeviceIndex device, size_t event) {
  int error = 0;
  Match(device, event, 0, kNoDevice, [&](const Armed& armed) {
    error = armed.rule.error;
    return true;
  });
  return error;
}

std::unique_ptr<Tamper> RuleInjector::OnRequest(DeviceIndex device, uint32_t qp_num, Trigger kind,
                                                uint32_t length) {
  const auto event = static_cast<size_t>(kind);
  return IsDue(device, event) ? MatchRequest(device, event, qp_num, length) : nullptr;
}

[[gnu::noinline]] std::unique_ptr<Tamper> RuleInjector::MatchRequest(DeviceIndex device,
                                                                     size_t event, uint32_t qp_num,
                                                                     uint32_t length) {
  std::vector<Armed*> selected;
  Match(device, event, qp_num, kNoDevice, [&](Armed& armed) {
    selected.push_back(&armed);
    return false;
  });
  // The other rules act on the request as it is after a resize.
  std::stable_partition(selected.begin(), selected.end(),
                        [](const Armed* armed) { return armed->rule.effect == Effect::kResize; });
  std::unique_ptr<Tamper> tamper;
  for (Armed* armed : selected) {
    if (armed->rule.effect == Effect::kStall) {
      core_.StallQp(device, qp_num, After(core_.now(), armed->rule.duration));
      NoteFired(*armed, device);
      continue;
    }
    if (!Reaches(armed->rule, length)) continue;
    if (!tamper) tamper = std::make_unique<Tamper>();
    AddToTamper(armed->rule, armed->random, length, *tamper, armed->fired);
    length = tamper->length.value_or(length);
    core_.NoteFault(device, armed->rule);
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
        [&](const Armed& armed) { return AddToVerdict(armed.rule, packet, verdict); });
  return verdict;
}

Verdict RuleInjector::OnHop(const Packet& packet, Part from, std::optional<Part> link) {
  for (; rules_seen_by_parts_ != rules_.size(); ++rules_seen_by_parts_) {
    Armed& armed = rules_[rules_seen_by_parts_];
    armed.part = core_.topology()->PartNamed(armed.host);
    if (armed.part && WhyNotOn(core_.topology(), armed.rule).empty())
      rules_on_parts_.push_back(&armed);
  }
  Verdict verdict;
  for (Armed* armed : rules_on_parts_) {
    const Rule& rule = armed->rule;
    if (has_ended_ || (armed->part != from && armed->part != link)) continue;
    if (rule.trigger != (packet.is_cm() ? Trigger::kCm : Trigger::kPacket)) continue;
    if (!rule.to.empty() && !Names(rule.to, core_.device(packet.route.destination))) continue;
    if (!Selects(rule.which, ++armed->hops, armed->random)) continue;
    if (TraitsOf(rule.effect).subject == Subject::kHost) {
      Defer({}, {.armed = armed});
    } else if (AddToVerdict(rule, packet, verdict)) {
      NoteFired(*armed, kNoDevice);
    }
  }
  return verdict;
}

// Strikes the rule's target; or the trigger's host; or, where there is neither, every host.
void RuleInjector::Aim(Armed& armed, DeviceIndex trigger_device, uint32_t qp_num) {
  const Rule& rule = armed.rule;
  const bool must_wait =
      TraitsOf(rule.trigger).subject == Subject::kPacket && !TraitsOf(rule.effect).instant;
  if (const std::optional<Part> part = PartStruckBy(rule)) {
    if (trigger_device != kNoDevice) return Defer({}, {.armed = &armed});
    NoteFired(armed, kNoDevice);
    return Begin(rule, *part);
  }
  const std::vector<std::string> targets = TargetsOf(rule);
  const NodeView* last_struck = nullptr;
  for (DeviceIndex device = 0; device < core_.device_count(); ++device) {
    const DeviceView& view = core_.device(device);
    const bool own = device == trigger_device;
    const bool aimed_at =
        targets.empty() ? own || trigger_device == kNoDevice : IsAmong(view, targets);
    if (!aimed_at) continue;
    if (rule.effect == Effect::kPartition) return Strike(armed, device, 0);
    if (std::exchange(last_struck, view.node) == view.node && TraitsOf(rule.effect).strikes_node)
      continue;
    if (must_wait) {
      Defer({}, {.armed = &armed, .device = device, .qp_num = own ? qp_num : 0});
    } else {
      Strike(armed, device, own ? qp_num : 0);
    }
  }
}

bool RuleInjector::HasVictim(Effect effect, DeviceIndex device, uint32_t qp_num) const {
  if (TraitsOf(effect).needs_switches && core_.topology() == nullptr) return false;
  if (effect == Effect::kReject) return !core_.device(device).is_wired;
  if (effect == Effect::kPauseStorm) return core_.CanPause(device);
  if (effect == Effect::kFlush || effect == Effect::kCqOverrun || effect == Effect::kQpFatal)
    return core_.HasQps(device, qp_num);
  const DeviceView& view = core_.device(device);
  if (effect == Effect::kMacChange) return view.is_roce() && !view.nic.iwarp;
  if (effect == Effect::kSmChange) return !view.is_roce();
  return effect != Effect::kDisconnect || core_.HasConnections(device, qp_num);
}

void RuleInjector::Strike(Armed& armed, DeviceIndex device, uint32_t qp_num) {
  const Rule& rule = armed.rule;
  if (!HasVictim(rule.effect, device, qp_num)) return;
  NoteFired(armed, device);
  switch (rule.effect) {
    case Effect::kFlush: return core_.FlushQps(device, qp_num);
    case Effect::kDisconnect: return core_.DisconnectIds(device, qp_num);
    case Effect::kReject: return core_.RejectRequests(device);
    case Effect::kCqOverrun: return core_.OverrunCqs(device, qp_num);
    case Effect::kGidChange: return core_.ChangeGids(device);
    case Effect::kQpFatal: return core_.BreakQps(device, qp_num);
    case Effect::kMacChange: return core_.ChangeMac(device);
    case Effect::kAddrChange: return core_.FailOverBond(device);
    case Effect::kSmChange: return core_.ChangeSubnetManager(device);
    case Effect::kCrash:
    case Effect::kReboot:
    case Effect::kKill: return TakeHostDown(rule, device);
    case Effect::kPause: return Pause(rule, device);
    case Effect::kStrayConnection: return programs_->OnStrike(rule, device);
    case Effect::kRemoveDevice:
    case Effect::kPartition:
    case Effect::kLinkDown:
    case Effect::kPauseStorm:
    case Effect::kSlowReceiver:
    case Effect::kPfcOff: return Begin(rule, {Part::Kind::kDevice, device});
    default: assert(false && "an effect on a host needs a case here");
  }
}

void RuleInjector::TakeHostDown(const Rule& rule, DeviceIndex device) {
  // The latest such fault decides whether the host starts again, and when. A pause ends with the
  // processes that it has stopped.
  const NodeView* node = core_.device(device).node;
  std::erase_if(pending_, [&](Pending& pending) {
    if (pending.armed != nullptr) return false;
    const Standing& fault = *pending.standing;
    const bool is_pause = fault.rule->effect == Effect::kPause;
    if (!(is_pause || EndsProcesses(fault.rule->effect)) ||
        fault.victim.kind != Part::Kind::kDevice || core_.device(fault.victim.index).node != node)
      return false;
    if (is_pause) Apply(fault, false);
    core_.Cancel(pending.timer);
    standing_.erase(pending.standing);
    return true;
  });
  core_.EndPause(node->index);
  Begin(rule, {Part::Kind::kDevice, device});
}

void RuleInjector::Pause(const Rule& rule, DeviceIndex device) {
  // A paused host's adapter goes on, and could make a rule that repeats prolong it for ever.
  const Time paused_until = core_.device(device).node->paused_until;
  const bool repeats = rule.which.first != rule.which.last;
  if (repeats && paused_until != Time::zero() && paused_until >= core_.now()) return;
  core_.Pause(device, core_.now() + rule.duration);
  if (programs_ != nullptr) Begin(rule, {Part::Kind::kDevice, device});
}

std::vector<DeviceIndex> RuleInjector::SideOfPartition(const Rule& rule, DeviceIndex struck) const {
  if (rule.target.empty()) return core_.device(struck).node->devices;
  const std::vector<std::string> names = TargetsOf(rule);
  std::vector<DeviceIndex> side;
  for (DeviceIndex device = 0; device < core_.device_count(); ++device) {
    if (IsAmong(core_.device(device), names)) side.push_back(device);
  }
  return side;
}

std::optional<Part> RuleInjector::PartStruckBy(const Rule& rule) const {
  const Topology* topology = core_.topology();
  if (topology == nullptr || !WhyNotOn(topology, rule).empty()) return std::nullopt;
  return topology->PartNamed(rule.target.empty() ? rule.host : rule.target);
}

void RuleInjector::Begin(const Rule& rule, Part victim) {
  const auto same = [&](const Standing& fault) {
    return fault.rule == &rule && fault.victim == victim;
  };
  const bool is_for_good = rule.duration == Duration::zero();
  // Not even EndFaults brings back a host or a device that has gone for good.
  if (is_for_good && victim.kind == Part::Kind::kDevice &&
      (EndsProcesses(rule.effect) || rule.effect == Effect::kRemoveDevice))
    return Apply({&rule, victim}, true);
  if (is_for_good && std::ranges::any_of(standing_, same)) return;
  const auto fault = standing_.insert(standing_.end(), {&rule, victim});
  Apply(*fault, true);
  if (!is_for_good) Defer(rule.duration, {.standing = fault});
}

void RuleInjector::Apply(const Standing& fault, bool in_force) {
  ApplyToCore(fault, in_force);
  if (programs_ == nullptr) return;
  const DeviceIndex device =
      fault.victim.kind == Part::Kind::kDevice ? fault.victim.index : kNoDevice;
  if (in_force) return programs_->OnStrike(*fault.rule, device);
  programs_->OnEnd(*fault.rule, device);
}

void RuleInjector::ApplyToCore(const Standing& fault, bool in_force) {
  const Rule& rule = *fault.rule;
  const Part victim = fault.victim;
  if (rule.effect == Effect::kPfcOff) return core_.SetPfcOff(victim, in_force);
  // To the rest of the fabric, a switch that has crashed is one whose links are all down.
  if (victim.kind != Part::Kind::kDevice) return core_.SetDown(victim, in_force);
  const DeviceIndex device = victim.index;
  switch (rule.effect) {
    case Effect::kPauseStorm: return core_.SetPauseStorm(device, in_force);
    case Effect::kSlowReceiver:
      return core_.SetReceiveLimit(device, rule.bits_per_second, in_force);
    case Effect::kPartition: return core_.SetPartition(SideOfPartition(rule, device), in_force);
    case Effect::kLinkDown: return in_force ? core_.CutLink(device) : core_.RestoreLink(device);
    case Effect::kRemoveDevice:
      return in_force ? core_.RemoveDevice(device) : core_.ReturnDevice(device);
    case Effect::kCrash:
    case Effect::kReboot:
      if (in_force) core_.Crash(device);
      return;
    default: return;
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
    injector->Apply(*standing, false);
    injector->standing_.erase(standing);
  } else if (device == kNoDevice) {
    injector->Aim(*armed, kNoDevice, 0);
  } else {
    injector->Strike(*armed, device, qp_num);
  }
  injector->pending_.erase(self);
}

}  // namespace simverbs::sim
