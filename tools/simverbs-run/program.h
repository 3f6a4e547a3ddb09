// Runs the user's program, and stands in for it towards signals.
#pragma once

#include <string>
#include <vector>

namespace simverbs::tools::runner {

// Returns its wait status. A signal that a process sends us meanwhile is passed on.
int RunProgram(std::vector<std::string> command);

// Our exit status for that wait status. If a signal killed the program, it kills us too.
int EndLike(int wait_status);

}  // namespace simverbs::tools::runner
