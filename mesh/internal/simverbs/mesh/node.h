// One node's part in a mesh: it serves on each rail, probes its row, and tells what it finds. No
// node directs another. The caller owns it, and polls its tasks on their backends' thread.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "simverbs/mesh/line.h"
#include "simverbs/protocol/config.h"
#include "simverbs/task.h"

namespace simverbs::mesh {

struct Settings {
  // The client of a ping probe, with its sizes, count and wait. The addresses are the cluster's,
  // but for the port. The servers take their limits from it too.
  protocol::Config ping{};
  std::optional<protocol::Config> bandwidth{};
  // The flows of the load rounds, with their size and duration, if there is any pattern.
  protocol::Config load{};
  bool has_incast = false;
  bool has_permutation = false;
  Limits limits{};
  // With this a node never ends, and each round starts so long after the last one did. After
  // `rounds` it only serves.
  std::optional<Duration> every{};
  uint64_t rounds = UINT64_MAX;
  // A NIC starts one pair in each such period, and the NICs are spread over it. 0 is all at once.
  Duration pace{};

  // For its lines.
  std::string command{};
  std::string run{};
  std::function<double()> clock{};
};

class Rail;

class Node {
 public:
  // `backends` has one for each rail, which may all be the same. It keeps the references.
  Node(const Cluster& cluster, uint32_t index, const Settings& settings,
       std::span<Backend* const> backends, LineSink sink);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  // All are done at the same time.
  Task& task(uint32_t rail);
  // Called when one task has changed what the others should do, so that all need another poll.
  std::function<void()> on_change;

 private:
  friend class Rail;

  void Tell(uint32_t rail, decltype(Line::what) what);
  void OnRailProbed(Time now);
  void NoteAlive(uint32_t node, Time now);
  void OnRailSettled(Time now);

  const Cluster& cluster_;
  const uint32_t index_;
  const Settings& settings_;
  const LineSink sink_;
  std::vector<std::unique_ptr<Rail>> rails_;
  std::vector<Time>
      alive_since_;  // For each node, as far as any rail has learnt; kNever if none has.

  uint64_t round_ = 1;
  std::optional<Time> round_start_;  // Nothing before the first poll.
  uint64_t lines_told_ = 0;          // In this round.
  size_t probed_rails_ = 0;
  size_t settled_rails_ = 0;
  bool done_ = false;
};

// What two tasks come to, when they are polled as one.
inline Progress Both(const Progress& a, const Progress& b) {
  return {a.progressed || b.progressed, a.spinning || b.spinning, a.done && b.done,
          std::min(a.deadline, b.deadline)};
}

}  // namespace simverbs::mesh
