#include "retests.h"

#include <algorithm>
#include <utility>

namespace simverbs::mesh {
namespace {

constexpr uint8_t kMostRetestsOfAPair = 6;
// A NIC that is slow with everyone gains nothing by retests. But in a short row, each test may have
// met another.
constexpr uint32_t kRetestsOfASlowRow = 3;
constexpr double kShareOfTheBest = 0.9;
// In lengths of a retest, so a NIC writes for about an eighth of the time. A pair's second retest
// may wait twice as long, and so on.
constexpr int64_t kLongestWait = 14;

}  // namespace

bool Retests::Hold(const Probe& test, double gbps) {
  best_gbps_ = std::max(best_gbps_, gbps);
  if (gbps >= wanted_gbps_ || test.job.retest == kMostRetestsOfAPair) return false;
  Job retest = test.job;
  ++retest.retest;
  if (test.job.retest == 0) retest.source_port = test.report().path.local.port;
  if (test.FoundItsPortTaken()) retest.source_port = 0;
  held_.push_back({retest, gbps, test.LengthOfARetest()});
  return true;
}

std::vector<Nic> Retests::TakeSettled(Time now) {
  const bool is_slow_row = best_gbps_ < wanted_gbps_ && retests_taken_ >= kRetestsOfASlowRow;
  std::vector<Nic> settled;
  for (const HeldPair& pair : std::exchange(held_, {})) {
    if (IsTimeUp(now) || (is_slow_row && pair.gbps >= kShareOfTheBest * best_gbps_)) {
      settled.push_back(pair.retest.to);
    } else {
      held_.push_back(pair);
    }
  }
  return settled;
}

std::optional<Retests::Next> Retests::TakeNext(Time now) {
  if (held_.empty()) return std::nullopt;
  if (retests_taken_++ == 0) ends_ = After(now, longest_);
  const HeldPair pair = held_.front();
  held_.pop_front();
  constexpr int64_t kGrades = 1024;
  const Duration wait = kLongestWait * pair.retest.retest * pair.length / kGrades *
                        static_cast<int64_t>(random_() % kGrades);
  return Next{pair.retest, std::min(After(now, wait), ends_)};
}

}  // namespace simverbs::mesh
