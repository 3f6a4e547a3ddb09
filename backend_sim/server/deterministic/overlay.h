// The files that a deterministic run has in place of the machine's. trap/paths.h says which.
#pragma once

#include <string>

namespace simverbs::server {

// Each takes the run's folder.
void MakeOverlay(const std::string& folder);
// Those of /proc and /sys, which most programs never look at.
void WriteMachineFiles(const std::string& folder);
// Moves what the programs have left in the overlay's /tmp to the real one.
void KeepTemporaryFiles(const std::string& folder);

}  // namespace simverbs::server
