#include "search/tally.h"

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

namespace simverbs::sim {

void Tally::Add(uint64_t index, Judgement judgement) {
  ++report_.scenarios;
  ++report_.by_outcome[judgement.outcome];
  for (const Rule& rule : judgement.fired) ++report_.by_fault[std::string(Name(rule.effect))];
  if (!judgement.violation) return;
  ++report_.violations;
  AddGroup({1, index, index, std::move(judgement)});
}

void Tally::AddGroup(Group group) {
  constexpr size_t kMaxCauses = 10'000;
  const auto [place, is_new] = groups_.try_emplace(group.judgement.cause, group);
  if (!is_new) {
    Group& known = place->second;
    if (std::pair(group.judgement.fired.size(), group.smallest) <
        std::pair(known.judgement.fired.size(), known.smallest))
      std::swap(known, group);
    known.count += group.count;
    known.first = std::min(known.first, group.first);
  }
  // Every tally gives up the same causes, so the counts of those that stay are whole.
  if (groups_.size() > kMaxCauses) groups_.erase(std::prev(groups_.end()));
  report_.causes = groups_.size();
}

void Tally::Merge(Tally&& other) {
  report_.scenarios += other.report_.scenarios;
  report_.violations += other.report_.violations;
  for (const auto& [name, count] : other.report_.by_fault) report_.by_fault[name] += count;
  for (const auto& [name, count] : other.report_.by_outcome) report_.by_outcome[name] += count;
  for (auto& [cause, group] : other.groups_) AddGroup(std::move(group));
}

std::vector<Tally::Group> Tally::Groups() const {
  std::vector<Group> groups;
  groups.reserve(groups_.size());
  for (const auto& [cause, group] : groups_) groups.push_back(group);
  std::ranges::sort(groups, {}, &Group::first);
  return groups;
}

}  // namespace simverbs::sim
