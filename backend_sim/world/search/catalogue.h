// The faults that a search tries. Safe on any thread.
#pragma once

#include "search/trial.h"
#include "simverbs/core/random.h"

namespace simverbs::sim {

// Each fault that can strike at one site, for its first occurrence.
std::vector<Rule> FaultsAt(const Rule& when, const std::vector<std::string>& hosts);

// One to four faults at random places in the run. Each mix draws on a random subset of the kinds,
// so that the deadly ones do not crowd out the subtle ones.
std::vector<Rule> RandomMix(const Census& census, Random& random);

}  // namespace simverbs::sim
