#include "recheck.h"

#include <utility>

namespace simverbs::mesh {

Recheck::Recheck(const RailContext& rail, const std::set<uint32_t>& targets, Time now)
    : rail_(rail) {
  for (const uint32_t node : targets) {
    const Nic to{node, rail.nic.rail};
    probes_.emplace_back(rail.backend, rail.settings, Job{Job::Kind::kCheck, to},
                         *rail.cluster.address(rail.nic), *rail.cluster.address(to), now);
  }
}

Progress Recheck::Poll(Time now) {
  Progress all;
  for (auto probe = probes_.begin(); probe != probes_.end();) {
    const Progress progress = probe->Poll(now);
    if (progress.done) {
      Judge(*probe);
      probe = probes_.erase(probe);
    } else {
      all = Combine(all, progress);
      ++probe;
    }
  }
  all.done = probes_.empty();
  return all;
}

// A peer that has finished may be gone, but its host then still answers with a reject.
void Recheck::Judge(const Probe& probe) {
  const protocol::Report report = probe.report();
  if (report.connected || report.ending.outcome == protocol::Outcome::kRejected) return;
  const Nic to = probe.job.to;
  PairResult result{.to = to,
                    .to_name = rail_.cluster.name(to.node),
                    .ending = report.ending,
                    .to_address = rail_.cluster.AddressText(to)};
  result.ending.phase.insert(0, kAfterTheLoad);
  rail_.node.Emit(rail_.nic.rail, std::move(result));
}

}  // namespace simverbs::mesh
