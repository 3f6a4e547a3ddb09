#include "simverbs/mesh/roll_call.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "simverbs/mesh/table.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {

void RollCall::Add(const Line& line) {
  const uint32_t node = line.nic.node;
  const auto round = rounds_.try_emplace({node, line.run, line.round}).first;
  ++round->second.seen;
  if (const auto* end = std::get_if<Ended>(&line.what)) {
    round->second.has_ended = true;
    round->second.told = end->lines;
  }
  if (line.round > 1 && round->second.seen == round->second.told) rounds_.erase(round);

  if (const auto* start = std::get_if<Started>(&line.what))
    command_ = std::max(command_, start->command);
  Span& span = runs_[node][line.run];
  if (line.time == 0) return;
  span = {span.first != 0 ? std::min(span.first, line.time) : line.time,
          std::max(span.last, line.time)};
}

std::set<uint32_t> RollCall::NodesThatLackLines() const {
  std::set<uint32_t> nodes;
  for (const auto& [key, round] : rounds_) {
    if (round.has_ended ? round.seen < round.told : std::get<2>(key) == 1)
      nodes.insert(std::get<0>(key));
  }
  return nodes;
}

std::string RollCall::WhyRepeated() const {
  const auto nodes =
      std::ranges::count_if(runs_, [](const auto& node) { return node.second.size() > 1; });
  if (nodes == 0) return "";
  return "the lines of " + Count(static_cast<uint64_t>(nodes), "node") +
         " are of more than one run, and each pair counts as its worst";
}

// The nodes of one run are all at work at once. Their clocks may differ, but hardly by this much.
std::string RollCall::WhyApart(const std::function<std::string(uint32_t node)>& name_of) const {
  constexpr double kMostSecondsApart = 600;
  std::set<std::pair<double, uint32_t>> starts;  // Those of each node's latest run.
  std::set<std::pair<double, uint32_t>> ends;
  for (const auto& [node, runs] : runs_) {
    const Span latest =
        std::ranges::max_element(runs, {}, [](const auto& run) { return run.second.last; })->second;
    if (latest.last == 0) continue;
    starts.emplace(latest.first, node);
    ends.emplace(latest.last, node);
  }
  if (ends.empty()) return "";
  const auto& [first_end, early] = *ends.begin();
  const auto& [last_start, late] = *starts.rbegin();
  if (last_start - first_end <= kMostSecondsApart) return "";
  return name_of(early) + " ended at " + DateText(first_end) + " and " + name_of(late) +
         " began at " + DateText(last_start) +
         ", so the lines are of more than one run, or a clock is wrong";
}

double RollCall::first_time() const {
  double first = last_time();
  for (const auto& [node, runs] : runs_) {
    for (const auto& [run, span] : runs) {
      if (span.first != 0) first = std::min(first, span.first);
    }
  }
  return first;
}

double RollCall::last_time() const {
  double last = 0;
  for (const auto& [node, runs] : runs_) {
    for (const auto& [run, span] : runs) last = std::max(last, span.last);
  }
  return last;
}

}  // namespace simverbs::mesh
