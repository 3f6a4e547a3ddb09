// After a load in which a flow got stuck, one small ping to each of the NIC's targets. A step is
// over too soon to show whether a flow was only crowded out, or one of its NICs was cut off.
#pragma once

#include <cstdint>
#include <list>
#include <set>

#include "node_state.h"
#include "probe.h"

namespace simverbs::mesh {

class Recheck {
 public:
  // `targets` are nodes, whose NICs on this rail must have addresses. It keeps the reference.
  Recheck(const RailContext& rail, const std::set<uint32_t>& targets, Time now);

  // It tells of each pair that is no longer answered.
  Progress Poll(Time now);

 private:
  void Ask(Nic to, Time now);
  void Judge(const Probe& probe, Time now);

  const RailContext& rail_;
  std::list<Probe> probes_;
  std::set<Nic> asked_again_;
};

}  // namespace simverbs::mesh
