// The story of a run's forced switches: as text, as JSON, and as a diagram with a lane for each
// thread and adapter.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "json.h"
#include "simverbs/scheduler/schedule.h"

namespace simverbs::tools::runner {

std::vector<std::string> LinesFor(std::span<const scheduler::Step> steps);
Json StepsJson(std::span<const scheduler::Step> steps);
// Throws what Json does for other than that.
std::vector<scheduler::Step> StepsFrom(const Json& json);
// Empty if there is no step.
std::string StepsDiagram(std::span<const scheduler::Step> steps);

}  // namespace simverbs::tools::runner
