// Several scripts in one go: a line for each, and JUnit XML.
#pragma once

#include "tools/rping/run.h"

namespace simverbs::rping {

struct ScriptResult {
  std::string path{};
  Result result{};

  bool passed() const { return result.ExitStatus() == kPassed; }
};

// Stops early on a signal. `quiet` prints nothing.
std::vector<ScriptResult> RunBatch(std::span<const Scenario> scenarios, bool quiet);

std::string JunitXml(std::span<const ScriptResult> results);

}  // namespace simverbs::rping
