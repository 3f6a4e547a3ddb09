// The senders and receivers whose rates are low too steadily for losses or for congestion, which
// strike by chance. Each NIC's pairs across uplinks are taken apart from its others.
#pragma once

#include <cstdint>
#include <map>
#include <utility>

#include "blame.h"

namespace simverbs::mesh {

class SteadilySlowEnds {
 public:
  explicit SteadilySlowEnds(const Table& table) : table_(table) {
    table.ForEach([&](Nic from, Nic to, const Cell& cell) {
      if (cell.gbps == 0) return;
      const bool is_far = table.CrossesUplinks(from, to);
      for (Tally* tally : {&senders_[{from, is_far}], &receivers_[{to, is_far}]}) {
        ++tally->pairs;
        if (cell.stalled) ++tally->stalled;
        if (!IsTroubled(cell)) ++tally->good;
      }
    });
  }

  // The pair must have a rate.
  bool HasOneOf(Nic from, Nic to) const {
    const bool is_far = table_.CrossesUplinks(from, to);
    return senders_.at({from, is_far}).is_steadily_slow() ||
           receivers_.at({to, is_far}).is_steadily_slow();
  }

 private:
  struct Tally {
    bool is_steadily_slow() const { return good == 0 && 4 * stalled < pairs; }

    uint64_t pairs = 0;
    uint64_t stalled = 0;
    uint64_t good = 0;
  };

  const Table& table_;
  std::map<std::pair<Nic, bool>, Tally> senders_;
  std::map<std::pair<Nic, bool>, Tally> receivers_;
};

}  // namespace simverbs::mesh
