// Which flags go with --mesh and with --merge.
#pragma once

#include <string>

#include "plan.h"

namespace simverbs::tools::rping {

// What is wrong with the command line; empty if nothing is.
std::string WhyNotForMesh(const Request& request, const Options& options);

}  // namespace simverbs::tools::rping
