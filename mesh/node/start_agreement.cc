#include "start_agreement.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"

namespace simverbs::mesh {
namespace {

constexpr std::string_view kReady = "simverbs: ready";
// These go on with the nanoseconds until the start, which may be past.
constexpr std::string_view kProposal = "simverbs: start in ";
constexpr std::string_view kFlow = "simverbs: flow, start in ";

// Nothing unless the note has that opening.
std::optional<Time> StartIn(std::string_view text, std::string_view opening, Time now) {
  int64_t nanoseconds = 0;
  if (!text.starts_with(opening) ||
      !absl::SimpleAtoi(std::string(text.substr(opening.size())), &nanoseconds))
    return std::nullopt;
  constexpr Duration kFarthest = std::chrono::hours(1);
  return now + std::clamp(Duration(nanoseconds), -kFarthest, kFarthest);
}

}  // namespace

Time StartAgreement::EndOfRows(Time now) const {
  return After(std::max(peers_.wait_ends, now), peers_.row_time);
}

void StartAgreement::Begin(LoadPeers peers, Time now) {
  peers_ = std::move(peers);
  gives_up_ = EndOfRows(now);
  for (const uint32_t node : peers_.reached) unsent_.push_back({node});
}

void StartAgreement::Propose(Time now) {
  // Long enough for its notes to go round, even one after another.
  const Duration lead = peers_.probe_time * (std::ssize(unsent_) + std::ssize(peers_.reached) + 8);
  start_ = std::min(now + lead, EndOfRows(now));
  // A peer may first wait that long for another that has died.
  gives_up_ = After(EndOfRows(now), peers_.row_time);
  for (const uint32_t node : peers_.reached) unsent_.push_back({node, start_});
  stage_ = Stage::kAwaitingProposals;
}

void StartAgreement::OnNote(uint32_t from, std::string_view text, Time now) {
  if (text == kReady) ready_.insert(from);
  if (const std::optional<Time> start = StartIn(text, kProposal, now)) {
    ready_.insert(from);
    proposals_.emplace(from, *start);
  }
  if (const std::optional<Time> start = StartIn(text, kFlow, now))
    first_start_of_a_peer_ = std::min(first_start_of_a_peer_, *start);
}

std::string StartAgreement::NoteOfAFlow(Time now) const {
  return std::string(kFlow) + std::to_string((start_ - now).count());
}

Time StartAgreement::Advance(Time now) {
  if (stage_ == Stage::kAwaitingReadiness) {
    if (!std::ranges::includes(ready_, peers_.good) && now < gives_up_) return gives_up_;
    Propose(now);
  }
  if (stage_ != Stage::kAwaitingProposals) return kNever;
  const auto is_awaited = [&](uint32_t node) {
    return ready_.contains(node) && !proposals_.contains(node);
  };
  if (std::ranges::any_of(peers_.good, is_awaited)) {
    if (now < gives_up_) return gives_up_;
    stage_ = Stage::kGivenUp;
    return kNever;
  }
  for (const auto& [node, start] : proposals_)
    start_ = std::max(start_, std::min(start, gives_up_));
  stage_ = Stage::kAgreed;
  return kNever;
}

StartAgreement::Note StartAgreement::TakeNote(Time now) {
  const UnsentNote note = unsent_.front();
  unsent_.pop_front();
  if (!note.start) return {note.to, std::string(kReady)};
  return {note.to, std::string(kProposal) + std::to_string((*note.start - now).count())};
}

}  // namespace simverbs::mesh
