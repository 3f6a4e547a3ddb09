// The words of the rule language, in the order of their enums, and which go together.
#pragma once

#include <array>
#include <string>
#include <string_view>

#include "simverbs/sim/fault.h"

namespace simverbs::sim {

inline constexpr std::array<std::string_view, 8> kTriggerWords = {
    "at", "send", "recv", "read", "write", "packet", "cm", "call"};

inline constexpr std::array<std::string_view, 21> kCallWords = {
    "alloc_pd",  "reg_mr",     "alloc_mw",  "create_cq",    "req_notify_cq", "create_qp",
    "modify_qp", "create_srq", "create_ah", "post_send",    "post_recv",     "post_srq_recv",
    "create_id", "bind_addr",  "listen",    "resolve_addr", "resolve_route", "connect",
    "accept",    "reject",     "disconnect"};

inline constexpr std::array<std::string_view, 19> kEffectWords = {
    "resize",    "patch", "corrupt",   "bad-key",       "status",    "hold",       "drop",
    "duplicate", "delay", "drop-over", "fail",          "flush",     "disconnect", "reject",
    "crash",     "pause", "link-down", "remove-device", "cq-overrun"};

inline constexpr uint64_t kMaxRuleBytes = uint64_t{1} << 31;
inline constexpr size_t kMaxPatchBytes = 256;
inline constexpr Duration kMaxDuration = std::chrono::hours(24 * 365);

constexpr bool IsRequest(Trigger trigger) {
  return trigger >= Trigger::kSend && trigger <= Trigger::kWrite;
}
constexpr bool IsPacket(Trigger trigger) {
  return trigger == Trigger::kPacket || trigger == Trigger::kCm;
}
constexpr bool ActsOnRequest(Effect effect) { return effect <= Effect::kHold; }
constexpr bool ActsOnPacket(Effect effect) {
  return effect >= Effect::kDrop && effect <= Effect::kDropOver;
}
constexpr bool ActsOnHost(Effect effect) { return effect >= Effect::kFlush; }
constexpr bool NeedsDuration(Effect effect) {
  return effect == Effect::kHold || effect == Effect::kDelay || effect == Effect::kPause;
}

// Whether the peer may then ask for memory that is not its to have, through no fault of its own.
constexpr bool Tampers(Effect effect) { return effect <= Effect::kBadKey; }
// Whether it names a fixed occurrence or time, so that a run in which it never fires is suspect.
inline bool IsCertain(const Rule& rule) {
  return rule.which.period == 0 && rule.which.per_million == 0;
}

// Why `effect` cannot follow `trigger`; empty if it can.
std::string WhyMismatched(Trigger trigger, Effect effect);
// What is wrong with a rule that was built in code; empty if nothing is.
std::string WhyInvalid(const Rule& rule);

}  // namespace simverbs::sim
