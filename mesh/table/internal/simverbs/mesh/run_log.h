// Which runs a merge's lines are of, and whether any are missing. The order of the lines makes no
// difference.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "simverbs/mesh/line.h"

namespace simverbs::mesh {

class RunLog {
 public:
  void Add(const Line& line);

  // The nodes that have told fewer lines of a round than its last one says, or that never ended
  // their first. A standing probe is stopped in the middle of some later round. A node also lacks
  // lines if it answered a peer in a run of which it has none, though it has some of another.
  std::set<uint32_t> NodesThatLackLines() const;
  // Each says why the lines seem to be of more than one run, or is empty. A node may have run
  // several times, which hides nothing. But nodes that did not run together have not met.
  std::string WhyRepeated() const;
  std::string WhyApart(const std::function<std::string(uint32_t node)>& name_of) const;
  // Says which node was probed in another process than the one whose lines are here, if any was.
  std::string WhyOtherProcesses(const std::function<std::string(uint32_t node)>& name_of) const;
  // Whether, by their own clocks, one had ended before the other began.
  bool RanApart(uint32_t one, uint32_t other) const;

  // Each is 0 or empty if no line says.
  double first_time() const;
  double last_time() const;
  const std::string& command() const { return command_; }

 private:
  struct Round {
    uint64_t seen = 0;
    uint64_t told = 0;
    bool has_ended = false;
  };

  struct Span {
    double first = 0;
    double last = 0;
  };

  // By node, run and round. Later ones are taken out once they are whole.
  std::map<std::tuple<uint32_t, std::string, uint64_t>, Round> rounds_;
  std::map<uint32_t, std::map<std::string, Span>> runs_;  // By node and run.
  // By node and run: whether that process has answered a probe of each other node.
  std::map<uint32_t, std::map<std::string, std::vector<bool>>> answered_;
  std::string command_;
};

}  // namespace simverbs::mesh
