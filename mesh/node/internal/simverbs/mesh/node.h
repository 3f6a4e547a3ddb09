// One node's part in a mesh: it serves on each rail, probes its row, and tells what it finds. No
// node directs another. The caller owns it, and polls each of its tasks on that task's backend.
//
// Control verbs block for hundreds of microseconds, and a thread that is in one would add that time
// to whatever it is measuring. So each rail has a task for each duty, and each task needs a thread.
#pragma once

#include <chrono>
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
  bool has_load() const { return has_incast || has_permutation; }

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
  // As protocol::Config's. This covers a probe's pings many times over, and is well within the time
  // after which a client that is kept waiting starts its next probe.
  Duration quiet_time = std::chrono::milliseconds(10);

  // For its lines.
  std::string command{};
  std::string run{};
  std::function<double()> clock{};
};

enum class Duty { kServing, kProbing, kLoading };

// A task of a node, with the backend that it uses. All of a node's are done at the same time.
struct Worker {
  uint32_t rail = 0;
  Duty duty = Duty::kServing;
  Backend* backend = nullptr;
  std::unique_ptr<Task> task{};
};

class NodeState;

class Node {
 public:
  // `backend_for` is called for each task. Backends that it gives must have one clock, and may be
  // the same. `sink` is called on any task's thread, one call at a time, and must not block. `gpus`
  // is empty, or has the index of each rail's GPU. It keeps the references.
  Node(const Cluster& cluster, uint32_t index, const Settings& settings,
       const std::function<Backend&(uint32_t rail)>& backend_for, LineSink sink,
       std::span<const uint32_t> gpus = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  const std::vector<Worker>& workers() const { return workers_; }
  // For when a signal has stopped its tasks for good. Its last line then says so.
  void OnInterrupted();

 private:
  std::unique_ptr<NodeState> state_;
  std::vector<Settings> settings_with_gpus_;  // By rail, if they differ.
  std::vector<Worker> workers_;
};

}  // namespace simverbs::mesh
