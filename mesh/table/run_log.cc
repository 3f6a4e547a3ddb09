#include "simverbs/mesh/run_log.h"

#include <algorithm>
#include <utility>
#include <variant>

#include "simverbs/mesh/table.h"
#include "simverbs/text/format.h"

namespace simverbs::mesh {

void RunLog::Add(const Line& line) {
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
  if (const auto* pair = std::get_if<PairResult>(&line.what); pair && !pair->to_run.empty())
    answered_[pair->to.node].try_emplace(pair->to_run, line.shape.nodes).first->second[node] = true;
  Span& span = runs_[node][line.run];
  if (line.time == 0) return;
  span = {span.first != 0 ? std::min(span.first, line.time) : line.time,
          std::max(span.last, line.time)};
}

std::set<uint32_t> RunLog::NodesThatLackLines() const {
  std::set<uint32_t> nodes;
  for (const auto& [key, round] : rounds_) {
    if (round.has_ended ? round.seen < round.told : std::get<2>(key) == 1)
      nodes.insert(std::get<0>(key));
  }
  for (const auto& [server, processes] : answered_) {
    const auto own_runs = runs_.find(server);
    if (own_runs == runs_.end()) continue;
    for (const auto& [run, clients] : processes) {
      if (!own_runs->second.contains(run)) nodes.insert(server);
    }
  }
  return nodes;
}

std::string RunLog::WhyRepeated() const {
  const auto nodes =
      std::ranges::count_if(runs_, [](const auto& node) { return node.second.size() > 1; });
  if (nodes == 0) return "";
  return "the lines of " + Count(static_cast<uint64_t>(nodes), "node") +
         " are of more than one run, and each pair counts as its worst";
}

// The nodes of one run are all at work at once. Their clocks may differ, but hardly by this much.
std::string RunLog::WhyApart(const std::function<std::string(uint32_t node)>& name_of) const {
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

// A client may have met earlier processes as well, as a standing probe does across a restart.
std::string RunLog::WhyOtherProcesses(
    const std::function<std::string(uint32_t node)>& name_of) const {
  for (const auto& [server, processes] : answered_) {
    const auto own_runs = runs_.find(server);
    if (own_runs == runs_.end()) continue;
    std::set<uint32_t> clients_of_others;
    std::vector<const std::vector<bool>*> clients_of_own_runs;
    for (const auto& [run, clients] : processes) {
      if (own_runs->second.contains(run)) {
        clients_of_own_runs.push_back(&clients);
        continue;
      }
      for (uint32_t client = 0; client < clients.size(); ++client) {
        if (clients[client]) clients_of_others.insert(client);
      }
    }
    for (const std::vector<bool>* clients : clients_of_own_runs)
      std::erase_if(clients_of_others, [&](uint32_t client) { return (*clients)[client]; });
    if (!clients_of_others.empty())
      return "the " + name_of(server) + " that answered " + name_of(*clients_of_others.begin()) +
             " is not the process whose lines are here, so they are of two clusters, or of two "
             "runs";
  }
  return "";
}

bool RunLog::RanApart(uint32_t one, uint32_t other) const {
  if (!runs_.contains(one) || !runs_.contains(other)) return false;
  for (const auto& [run, span] : runs_.at(one)) {
    for (const auto& [other_run, other_span] : runs_.at(other)) {
      const bool are_known = span.last != 0 && other_span.last != 0;
      if (!are_known || (span.first <= other_span.last && other_span.first <= span.last))
        return false;
    }
  }
  return true;
}

double RunLog::first_time() const {
  double first = last_time();
  for (const auto& [node, runs] : runs_) {
    for (const auto& [run, span] : runs) {
      if (span.first != 0) first = std::min(first, span.first);
    }
  }
  return first;
}

double RunLog::last_time() const {
  double last = 0;
  for (const auto& [node, runs] : runs_) {
    for (const auto& [run, span] : runs) last = std::max(last, span.last);
  }
  return last;
}

}  // namespace simverbs::mesh
