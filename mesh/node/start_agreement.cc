#include "start_agreement.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "absl/strings/numbers.h"

namespace simverbs::mesh {
namespace {

// The openings of the notes. Each goes on with the nanoseconds until a start, which may be past.
constexpr std::string_view kProposal = "simverbs: start in ";
constexpr std::string_view kQuestion = "simverbs: perhaps in ";  // A proposal that wants an answer.
constexpr std::string_view kAnswer = "simverbs: taken, in ";

}  // namespace

void StartAgreement::Propose(LoadPeers peers, Time now) {
  peers_ = std::move(peers);
  const Duration longest_wait =
      std::max(peers_.wait_ends - now, Duration::zero()) + peers_.row_time;
  // Long enough for its notes and any answers to go round, even one after another.
  const int64_t notes = (std::ssize(peers_.reached) + 8) * (peers_.has_bad_ones ? 2 : 1);
  start_ = now + std::min(peers_.probe_time * notes, longest_wait);
  gives_up_ = After(start_, longest_wait);
  for (const uint32_t node : peers_.reached)
    unsent_.push_back({node, peers_.has_bad_ones ? kQuestion : kProposal, start_});
}

void StartAgreement::OnNote(uint32_t from, std::string_view text, Time now) {
  for (const std::string_view opening : {kProposal, kQuestion, kAnswer}) {
    int64_t nanoseconds = 0;
    if (!text.starts_with(opening) ||
        !absl::SimpleAtoi(std::string(text.substr(opening.size())), &nanoseconds))
      continue;
    constexpr Duration kFarthest = std::chrono::hours(1);
    const Time start = now + std::clamp(Duration(nanoseconds), -kFarthest, kFarthest);
    const bool is_new = (opening == kAnswer ? taken_ : proposed_).emplace(from, start).second;
    if (is_new && opening == kQuestion) askers_.insert(from);
    if (is_new && opening == kProposal) fully_informed_.insert(from);
  }
  AnswerQuestions();
}

Time StartAgreement::Advance(Time now) {
  if (stage_ == Stage::kGathering && HasAllProposals()) {
    TakeLatestOf(proposed_);
    stage_ = peers_.has_bad_ones ? Stage::kConfirming : Stage::kAgreed;
    AnswerQuestions();
  }
  if (stage_ == Stage::kConfirming && HasEnoughAnswers()) {
    TakeLatestOf(taken_);
    stage_ = Stage::kAgreed;
  }
  if (!is_over() && now >= gives_up_) stage_ = Stage::kGivenUp;
  return is_over() ? kNever : gives_up_;
}

StartAgreement::Note StartAgreement::TakeNote(Time now) {
  const UnsentNote note = unsent_.front();
  unsent_.pop_front();
  return {note.to, std::string(note.opening) + std::to_string((note.start - now).count())};
}

bool StartAgreement::HasAllProposals() const {
  return std::ranges::all_of(peers_.good, [&](uint32_t node) { return proposed_.contains(node); });
}

// The answer of one peer that hears from everyone settles it. There is none beside a dead node.
// Each answer may then lack some proposal, and each may fail to come, so half of them have to do.
bool StartAgreement::HasEnoughAnswers() const {
  if (fully_informed_.empty()) return 2 * taken_.size() >= peers_.good.size();
  return std::ranges::any_of(fully_informed_, [&](uint32_t node) { return taken_.contains(node); });
}

void StartAgreement::TakeLatestOf(const std::map<uint32_t, Time>& starts) {
  for (const auto& [node, start] : starts) start_ = std::max(start_, std::min(start, gives_up_));
}

void StartAgreement::AnswerQuestions() {
  if (stage_ != Stage::kConfirming && stage_ != Stage::kAgreed) return;
  for (const uint32_t node : std::exchange(askers_, {})) unsent_.push_back({node, kAnswer, start_});
}

}  // namespace simverbs::mesh
