// Reads the journal of a finished run.
#pragma once

#include <istream>

#include "tools/simverbs-run/request.h"

namespace simverbs::tools::runner {

// Prints the reports on stderr. False if they fail a run that the program itself passed.
bool Judge(std::istream& journal, const Request& request);

}  // namespace simverbs::tools::runner
