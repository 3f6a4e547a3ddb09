#include "backend_sim/core/format.h"
#include "backend_sim/faults/vocabulary.h"
#include "simverbs/errno_names.h"

namespace simverbs::sim {
namespace {

constexpr uint32_t kMillion = 1'000'000;

std::string WhichText(const Which& which) {
  if (which.period != 0) return "every " + std::to_string(which.period);
  if (which.per_million != 0) {
    std::string text = Format("%u.%04u", which.per_million / 10'000, which.per_million % 10'000);
    text.erase(text.find_last_not_of('0') + 1);
    if (text.back() == '.') text.pop_back();
    return text + "%";
  }
  if (which.first == which.last) return std::to_string(which.first);
  return std::to_string(which.first) + ".." +
         (which.last == Which::kNoEnd ? "" : std::to_string(which.last));
}

std::string ArgumentText(const Rule& rule) {
  switch (rule.effect) {
    case Effect::kResize:
    case Effect::kDropOver: return " " + std::to_string(rule.bytes);
    case Effect::kPatch: {
      std::string text = " " + std::to_string(rule.bytes) + " ";
      for (const uint8_t byte : rule.patch) text += Format("%02x", byte);
      return text;
    }
    case Effect::kStatus: return " " + std::string(Name(rule.status));
    case Effect::kFail: return " " + ErrnoName(rule.error);
    default: return rule.duration != Duration::zero() ? " " + FormatDuration(rule.duration) : "";
  }
}

}  // namespace

Which Which::Range(uint64_t first, uint64_t last) {
  Which which(first);
  which.last = last;
  return which;
}

Which Which::Every(uint64_t period) {
  Which which = From(period);
  which.period = period;
  return which;
}

Which Which::PerMillion(uint32_t chance) {
  Which which = chance == 0 ? Which(0) : From(1);
  which.per_million = chance;
  return which;
}

std::string_view Name(Effect effect) { return kEffectWords.at(static_cast<size_t>(effect)); }

std::string ToString(const Rule& rule) {
  std::string text;
  if (rule.trigger == Trigger::kAt) {
    text = "at " + FormatDuration(rule.at);
  } else {
    text = "on " + rule.host + " " +
           std::string(kTriggerWords.at(static_cast<size_t>(rule.trigger))) + " ";
    if (rule.trigger == Trigger::kCall)
      text += std::string(kCallWords.at(static_cast<size_t>(rule.call))) + " ";
    text += WhichText(rule.which);
  }
  return text + ": " + std::string(Name(rule.effect)) + ArgumentText(rule) +
         (rule.target.empty() ? "" : " " + rule.target);
}

std::string WhyMismatched(Trigger trigger, Effect effect) {
  const std::string word = "'" + std::string(Name(effect)) + "'";
  if (ActsOnRequest(effect) && !IsRequest(trigger))
    return word + " acts on a work request, so it needs send, recv, read or write";
  if (ActsOnPacket(effect) && !IsPacket(trigger))
    return word + " acts on a packet, so it needs packet or cm";
  if (effect == Effect::kFail && trigger != Trigger::kCall)
    return word + " acts on a call, so it needs call NAME";
  return "";
}

std::string WhyInvalid(const Rule& rule) {
  if (rule.which.first == 0) return "occurrences count from 1, and a chance is above 0";
  if (rule.which.last < rule.which.first) return "the range ends before it starts";
  if (rule.which.per_million > kMillion) return "a chance is at most 100%";
  if (rule.bytes > kMaxRuleBytes) return "a size or offset is at most 2G";
  if (rule.at < Time::zero() || rule.duration < Duration::zero() || rule.at > kMaxDuration ||
      rule.duration > kMaxDuration)
    return "a time is from 0 to a year";
  if (NeedsDuration(rule.effect) && rule.duration == Duration::zero())
    return "the duration must be above 0";
  if (rule.effect == Effect::kPatch && (rule.patch.empty() || rule.patch.size() > kMaxPatchBytes))
    return "a patch is 1 to 256 bytes";
  if (rule.effect == Effect::kStatus && rule.status == CompletionStatus::kSuccess)
    return "the status must be an error";
  if (rule.effect == Effect::kFail && rule.error <= 0) return "the errno must be above 0";
  return WhyMismatched(rule.trigger, rule.effect);
}

Rule When::With(Effect effect, std::string_view target, Duration duration) const {
  Rule rule = rule_;
  rule.effect = effect;
  rule.target = target;
  rule.duration = duration;
  return rule;
}

Rule When::Resize(uint64_t bytes) const {
  Rule rule = With(Effect::kResize);
  rule.bytes = bytes;
  return rule;
}

Rule When::Patch(uint64_t offset, std::vector<uint8_t> bytes) const {
  Rule rule = With(Effect::kPatch);
  rule.bytes = offset;
  rule.patch = std::move(bytes);
  return rule;
}

Rule When::Status(CompletionStatus status) const {
  Rule rule = With(Effect::kStatus);
  rule.status = status;
  return rule;
}

Rule When::DropOver(uint64_t bytes) const {
  Rule rule = With(Effect::kDropOver);
  rule.bytes = bytes;
  return rule;
}

Rule When::Fail(int error) const {
  Rule rule = With(Effect::kFail);
  rule.error = error;
  return rule;
}

}  // namespace simverbs::sim
