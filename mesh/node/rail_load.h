// The task that takes one NIC through the load rounds of each round.
#pragma once

#include <cstdint>
#include <optional>

#include "load_rounds.h"
#include "node_state.h"
#include "recheck.h"

namespace simverbs::mesh {

class RailLoad final : public Task {
 public:
  explicit RailLoad(const RailContext& context) : rail_(context) {}

  Progress Poll(Time now) override;

 private:
  void BeginRound();
  void Emit(LoadResult result);

  const RailContext rail_;
  uint64_t begun_round_ = 0;
  bool is_loading_ = false;
  std::optional<LoadRounds> rounds_;  // Nothing if the NIC has no address.
  std::optional<Recheck> recheck_;
};

}  // namespace simverbs::mesh
