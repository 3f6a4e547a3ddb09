// What a finding quotes from its run.
#pragma once

#include <string>

#include "search/order.h"

namespace simverbs::harness {

// Who waited for what, and the end of what the programs printed.
search::Evidence EvidenceOf(const Outcome& outcome);

// "; it last said: no reply", or empty. That is the best sign of the path that a process took.
std::string LastWords(const std::string& output);

}  // namespace simverbs::harness
