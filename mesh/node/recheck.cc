#include "recheck.h"

#include <utility>

#include "poll_each.h"

namespace simverbs::mesh {

Recheck::Recheck(const RailContext& rail, const std::set<uint32_t>& targets, Time now)
    : rail_(rail) {
  for (const uint32_t node : targets) Ask({node, rail.nic.rail}, now);
}

void Recheck::Ask(Nic to, Time now) {
  probes_.emplace_back(rail_.backend, rail_.settings, Job{Job::Kind::kCheck, to},
                       *rail_.cluster.address(rail_.nic), *rail_.cluster.address(to), now);
}

Progress Recheck::Poll(Time now) {
  Progress all = PollEach(probes_, now, [&](const Probe& probe) { Judge(probe, now); });
  all.done = probes_.empty();
  return all;
}

// A peer that has finished may be gone, but its host then still answers with a reject.
void Recheck::Judge(const Probe& probe, Time now) {
  const protocol::Report report = probe.report();
  if (report.connected || report.ending.outcome == protocol::Outcome::kRejected) return;
  const Nic to = probe.job.to;
  // It may also have left in the middle of the set-up.
  if (asked_again_.insert(to).second) return Ask(to, now);
  PairResult result{.to = to,
                    .to_name = rail_.cluster.name(to.node),
                    .ending = report.ending,
                    .to_address = rail_.cluster.AddressText(to)};
  result.ending.phase.insert(0, kAfterTheLoad);
  rail_.node.Emit(rail_.nic.rail, std::move(result));
}

}  // namespace simverbs::mesh
