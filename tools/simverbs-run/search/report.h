// What a search has found, for people and for machines.
#pragma once

#include <string>

#include "search/search.h"

namespace simverbs::tools::runner {

// To stdout.
void Print(const Exploration& exploration, const Request& request);
std::string ToJson(const Exploration& exploration, const Request& request);
std::string ToJunit(const Exploration& exploration, const Request& request);

}  // namespace simverbs::tools::runner
