// After the program, sees that each server which a fault had ended for a while has come back.
#pragma once

#include "run/restarter.h"

namespace simverbs::harness {

// Call it when the faults have ended, with the restarts held.
void AwaitComebacks(RunInProgress& run, Restarter& restarter);

}  // namespace simverbs::harness
