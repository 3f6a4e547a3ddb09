#include "search/catalogue.h"

#include <cerrno>

#include "simverbs/faults/traits.h"

namespace simverbs::sim {
namespace {

using std::chrono::microseconds;

constexpr Duration kBrief = std::chrono::milliseconds(1);
constexpr Duration kLong = std::chrono::seconds(60);

void ChooseArguments(Rule& rule, const Census& census, bool gentle, Random& random) {
  const Effect effect = rule.effect;
  const EffectTraits& traits = TraitsOf(effect);
  if (traits.argument == Argument::kBytes)
    rule.bytes = random.Below(uint64_t{2} << random.Below(17));
  if (effect == Effect::kStatus)
    rule.status = static_cast<CompletionStatus>(
        1 + random.Below(static_cast<uint64_t>(CompletionStatus::kGeneralError)));
  if (effect == Effect::kFail) rule.error = random.Below(2) == 0 ? ENOMEM : EINVAL;
  if (effect == Effect::kPatch) {
    rule.bytes = random.Below(16);
    rule.patch.resize(1 + random.Below(4));
    for (uint8_t& byte : rule.patch) byte = static_cast<uint8_t>(random.Next());
  }
  if (traits.argument == Argument::kDuration || traits.argument == Argument::kOptionalDuration)
    rule.duration = microseconds(1 + random.Below(uint64_t{1} << random.Below(gentle ? 11 : 27)));
  if (effect == Effect::kLinkDown && !gentle && random.Below(4) == 0) rule.duration = {};
  if (traits.subject == Subject::kHost && (rule.trigger == Trigger::kAt || random.Below(4) == 0))
    rule.target = census.hosts[random.Below(census.hosts.size())];
  if (traits.subject == Subject::kPacket && !gentle && random.Below(3) == 0) {
    const uint64_t first = rule.which.first;
    const Which spreads[] = {Which::From(first), Which::Range(first, first + 1 + random.Below(8)),
                             Which::Every(first + 1),
                             Which::Percent(static_cast<uint32_t>(1 + random.Below(30)))};
    rule.which = spreads[random.Below(std::size(spreads))];
  }
}

}  // namespace

std::vector<Rule> FaultsAt(const Rule& when, const std::vector<std::string>& hosts) {
  const When at(when);
  std::vector<Rule> faults;
  if (TraitsOf(when.trigger).subject == Subject::kRequest) {
    faults = {at.Resize(0),    at.Resize(12), at.Resize(100'000),
              at.Corrupt(),    at.BadKey(),   at.Status(CompletionStatus::kGeneralError),
              at.Hold(kBrief), at.Hold(kLong)};
    for (const uint64_t offset : {0U, 4U, 8U, 12U}) {
      faults.push_back(at.Patch(offset, {0xff, 0xff, 0xff, 0xff}));
      faults.push_back(at.Patch(offset, {0, 0, 0, 0}));
    }
  } else if (TraitsOf(when.trigger).subject == Subject::kPacket) {
    faults = {at.Drop(),        at.Duplicate(),  at.Delay(microseconds(20)),
              at.Delay(kBrief), at.Delay(kLong), at.DropOver(64)};
    faults.back().which = Which::From(1);
    faults.push_back(at.Drop());
    faults.back().which = Which::From(1);
  } else {
    faults = {at.Fail(ENOMEM)};
  }
  for (const std::string& host : hosts) {
    const std::string target = host == when.host ? "" : host;
    faults.insert(faults.end(),
                  {at.Flush(target), at.Disconnect(target), at.Reject(target), at.Crash(target),
                   at.Pause(kBrief, target), at.Pause(kLong, target), at.LinkDown(kBrief, target),
                   at.LinkDown({}, target), at.RemoveDevice(target), at.CqOverrun(target)});
  }
  return faults;
}

std::vector<Rule> RandomMix(const Census& census, Random& random) {
  constexpr int kDrawsPerMix = 256;
  const bool gentle = random.Below(2) == 0;
  const uint64_t enabled_rows = random.Next();
  const uint64_t wanted = census.sites.empty() ? 0 : 1 + random.Below(4);
  std::vector<Rule> rules;
  for (int draw = 0; draw < kDrawsPerMix && rules.size() < wanted; ++draw) {
    const uint64_t row = random.Below(std::size(kEffects));
    const EffectTraits& traits = kEffects[row];
    const Effect effect = traits.effect;
    const bool enabled = (enabled_rows >> row & 1) != 0 && (traits.recoverable || !gentle);
    if (!enabled && effect != Effect::kDrop) continue;
    const auto fits = [&](const Census::Site& site) {
      return CanFollow(site.when.trigger, effect);
    };
    uint64_t events = 0;
    for (const Census::Site& site : census.sites) events += fits(site) ? site.count : 0;
    if (events == 0) continue;
    uint64_t nth = random.Below(events);
    const Census::Site* site = census.sites.data();
    for (; !fits(*site) || nth >= site->count; ++site) nth -= fits(*site) ? site->count : 0;

    Rule rule = site->when;
    rule.which = nth + 1;
    if (traits.subject == Subject::kHost && random.Below(4) == 0)
      rule = {.at = Time(random.Below(static_cast<uint64_t>(census.end.count()) + 1))};
    rule.effect = effect;
    ChooseArguments(rule, census, gentle, random);
    rules.push_back(std::move(rule));
  }
  return rules;
}

}  // namespace simverbs::sim
