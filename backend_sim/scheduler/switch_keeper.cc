#include "simverbs/scheduler/switch_keeper.h"

#include <algorithm>

#include "simverbs/text/words.h"

namespace simverbs::scheduler {

uint64_t SwitchKeeper::NextAfter(const std::string& party, Point point, uint64_t nth) const {
  uint64_t next = kNoSwitch;
  for (const Switch& forced : schedule_) {
    if (forced.point == point && forced.nth > nth && forced.party == party)
      next = std::min(next, forced.nth);
  }
  return next;
}

Switch SwitchKeeper::Make(const std::string& party, Point point, uint64_t nth) {
  Switch sum{party, point, nth};
  for (size_t i = 0; i < schedule_.size(); ++i) {
    const Switch& forced = schedule_[i];
    if (forced.point != point || forced.nth != nth || forced.party != party) continue;
    is_made_[i] = true;
    sum.wait = std::min(sum.wait + forced.wait, kMaxDuration);
    if (forced.rank != 0) sum.rank = forced.rank;
  }
  return sum;
}

void SwitchKeeper::NoteCount(const std::string& party, Point point, uint64_t count) {
  constexpr size_t kMostCounts = 16384;
  if (count != 0 && counts_.size() < kMostCounts) counts_[{party, point}] = count;
}

std::vector<uint32_t> SwitchKeeper::Made() const {
  std::vector<uint32_t> places;
  for (uint32_t i = 0; i < is_made_.size(); ++i) {
    if (is_made_[i]) places.push_back(i);
  }
  return places;
}

std::vector<PointCount> SwitchKeeper::Counts() const {
  std::vector<PointCount> counts;
  counts.reserve(counts_.size());
  for (const auto& [kind, count] : counts_) counts.push_back({kind.first, kind.second, count});
  return counts;
}

}  // namespace simverbs::scheduler
