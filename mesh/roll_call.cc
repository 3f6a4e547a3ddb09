#include "simverbs/mesh/roll_call.h"

#include <algorithm>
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

  if (runs_.try_emplace(node, line.run).first->second != line.run) with_several_runs_.insert(node);
  if (const auto* start = std::get_if<Started>(&line.what))
    command_ = std::max(command_, start->command);
  if (line.time == 0) return;
  Span& span = spans_.try_emplace(node, Span{line.time, line.time}).first->second;
  span = {std::min(span.first, line.time), std::max(span.last, line.time)};
}

std::set<uint32_t> RollCall::NodesThatLackLines() const {
  std::set<uint32_t> nodes;
  for (const auto& [key, round] : rounds_) {
    if (round.has_ended ? round.seen < round.told : std::get<2>(key) == 1)
      nodes.insert(std::get<0>(key));
  }
  return nodes;
}

// The nodes of one run are all at work at once. Their clocks may differ, but hardly by this much.
std::string RollCall::WhyMixed() const {
  constexpr double kMostSecondsApart = 600;
  if (!with_several_runs_.empty())
    return "the lines of " + Count(with_several_runs_.size(), "node") +
           " are of more than one run, and each pair counts as its worst";
  double first_end = last_time();
  double last_start = 0;
  for (const auto& [node, span] : spans_) {
    first_end = std::min(first_end, span.last);
    last_start = std::max(last_start, span.first);
  }
  if (last_start - first_end <= kMostSecondsApart) return "";
  return "one node ended at " + DateText(first_end) + " and another began at " +
         DateText(last_start) + ", so the lines are of more than one run, or a clock is wrong";
}

double RollCall::first_time() const {
  double first = last_time();
  for (const auto& [node, span] : spans_) first = std::min(first, span.first);
  return first;
}

double RollCall::last_time() const {
  double last = 0;
  for (const auto& [node, span] : spans_) last = std::max(last, span.last);
  return last;
}

}  // namespace simverbs::mesh
