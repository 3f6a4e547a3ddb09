// Runs a plan on its backend, and writes its trace, capture and page.
#pragma once

#include "scenario.h"
#include "simverbs/backend.h"
#include "simverbs/output/files.h"

namespace simverbs::tools::rping {

struct Finished {
  Result result{};
  std::string stats{};  // krping's lines.
};

// `quiet` prints nothing on the way.
Finished RunScenario(const Scenario& scenario, Files& files, bool quiet);

// The real backend; without rdma-core, an error that points to the simulator.
absl::StatusOr<std::unique_ptr<Backend>> OpenRealBackend();

}  // namespace simverbs::tools::rping
