// The command that makes one trial of a search again.
#pragma once

#include <string>

#include "search/workers.h"

namespace simverbs::tools::runner {

// With `is_strict`, a report of the checker fails it.
std::string ReplayLine(const Request& request, const Order& order, bool is_strict);

}  // namespace simverbs::tools::runner
