#include "rail_load.h"

#include <algorithm>
#include <set>
#include <utility>
#include <vector>

#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {

Progress RailLoad::Poll(Time now) {
  const Round round = rail_.node.RoundAt(now);
  if (round.stage == Round::Stage::kDone) {
    rounds_.reset();
    return {.done = true};
  }
  if (begun_round_ != round.number && now >= round.start) {
    begun_round_ = round.number;
    BeginRound();
  }
  if (begun_round_ == round.number) {
    if (std::optional<LoadPeers> peers = rail_.node.TakePeersToLoad(rail_.nic.rail)) {
      is_loading_ = true;
      if (rounds_) rounds_->Begin(*std::move(peers), now);
    }
  }
  Progress progress = rounds_ ? rounds_->Poll(now) : Progress{};
  if (is_loading_ && (!rounds_ || rounds_->done())) {
    if (!recheck_)
      recheck_.emplace(rail_, rounds_ ? rounds_->TargetsInDoubt() : std::set<uint32_t>(), now);
    const Progress checks = recheck_->Poll(now);
    progress = Combine(progress, checks);
    if (checks.done) {
      recheck_.reset();
      is_loading_ = false;
      rail_.node.OnLoaded(rail_.nic.rail);
    }
  }
  if (begun_round_ != round.number) progress.deadline = std::min(progress.deadline, round.start);
  progress.done = false;
  return progress;
}

void RailLoad::BeginRound() {
  const std::optional<SocketAddress>& address = rail_.cluster.address(rail_.nic);
  if (!address) return;
  rounds_.emplace(rail_, rail_.backend.LookUpRoute(*address, *address),
                  [this](LoadResult result) { Emit(std::move(result)); });
}

void RailLoad::Emit(LoadResult result) {
  std::vector<PortCounter> counters = std::move(result.counters);
  do {
    result.counters = TakeSome(counters, kMostCountersInALine);
    rail_.node.Emit(rail_.nic.rail, result);
    result = {.step = result.step, .pattern = result.pattern, .seconds = result.seconds};
  } while (!counters.empty());
}

}  // namespace simverbs::mesh
