// Sums up a search's trials. The result does not depend on their order, or on how they were shared
// among tallies.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "search/trial.h"

namespace simverbs::sim {

class Tally {
 public:
  // The violations of one cause.
  struct Group {
    uint64_t count = 0;
    uint64_t first = 0;     // The index of the earliest trial.
    uint64_t smallest = 0;  // That of the earliest among those in which the fewest rules fired.
    Judgement judgement{};  // The smallest's.
  };

  void Add(uint64_t index, Judgement judgement);
  void Merge(Tally&& other);

  // It has no examples.
  const SearchReport& report() const { return report_; }
  // In the order of their first trials.
  std::vector<Group> Groups() const;

 private:
  void AddGroup(Group group);

  SearchReport report_;
  std::map<std::string, Group> groups_;
};

}  // namespace simverbs::sim
