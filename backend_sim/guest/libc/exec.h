#pragma once

namespace simverbs::preload {

// Puts those of simverbs-run's variables that this process has lost back into its environment.
void RestoreRunVariables();

}  // namespace simverbs::preload
