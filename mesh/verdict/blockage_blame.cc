// On a lossless fabric, a NIC that stops taking packets also stops NICs that have nothing to do
// with it. On Ethernet it does so with a storm of pauses, and on InfiniBand by giving no credits.
#include <vector>

#include "blame.h"
#include "dropouts.h"
#include "findings.h"
#include "simverbs/mesh/counters.h"

namespace simverbs::mesh {
namespace {

void BlameStorms(const Table& table, Blame& blame) {
  const std::vector<Nic> sources = StormSources(table);
  if (sources.empty()) return;
  for (const Nic source : sources) blame.OnNic(source);
  for (const auto& [nic, port] : table.ports()) {
    if (WasLongPaused(port) && !blame.Covers(nic)) blame.PassOn(nic, sources.front());
  }
}

// Both are cut off, but only a blocked NIC was still waiting for credits in the last step.
void BlameWithheldCredits(const Table& table, Blame& blame) {
  std::vector<Nic> blocked;
  std::vector<Nic> stopped;
  for (const Nic nic : CutOffNics(table)) {
    const auto load = table.loads().find({table.last_step(), nic});
    const bool has_waited =
        load != table.loads().end() && ValueOf(load->second.counters, Signal::kTransmitWaits) != 0;
    (has_waited ? blocked : stopped).push_back(nic);
  }
  if (blocked.empty() || stopped.size() != 1) return;
  blame.OnNic(stopped[0]);
  for (const Nic nic : blocked) blame.PassOn(nic, stopped[0]);
}

}  // namespace

void BlameBlockages(const Table& table, Blame& blame) {
  BlameStorms(table, blame);
  BlameWithheldCredits(table, blame);
}

}  // namespace simverbs::mesh
