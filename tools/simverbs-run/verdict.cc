#include "tools/simverbs-run/verdict.h"

#include <algorithm>
#include <set>

#include "backend_sim/faults/vocabulary.h"

namespace simverbs::tools::runner {

bool Judge(std::istream& journal, const Request& request) {
  using preload::Entry;
  std::set<std::string> fired;
  std::set<Entry> seen;
  for (std::string line; std::getline(journal, line) && !line.empty();) {
    const auto entry = static_cast<Entry>(line[0]);
    line.erase(0, 1);
    seen.insert(entry);
    if (entry == Entry::kFired) fired.insert(line);
    if (entry == Entry::kMisuse || entry == Entry::kRefusedPeer) Complain("misuse: " + line, 0);
    if (entry == Entry::kWriteFailed) Complain("could not write all of " + line, 0);
  }
  bool passed = !seen.contains(Entry::kWriteFailed);
  bool tampered = false;
  for (const sim::Rule& rule : request.rules) {
    if (fired.contains(ToString(rule))) {
      tampered |= sim::Tampers(rule.effect);
    } else if (sim::IsCertain(rule) && rule.effect != sim::Effect::kDropOver) {
      Complain("the rule '" + ToString(rule) + "' never fired", 0);
      passed = false;
    }
  }
  if (!passed && !seen.contains(Entry::kStarted))
    Complain(
        "the program made no call to the simulator; one that is linked statically, or that opens "
        "libibverbs with dlopen, bypasses it",
        0);
  const bool misused =
      seen.contains(Entry::kMisuse) || (seen.contains(Entry::kRefusedPeer) && !tampered);
  return passed && !(request.strict && misused);
}

}  // namespace simverbs::tools::runner
