// What a task is called when its owner has not said.
#pragma once

#include <string>

#include "simverbs/task.h"

namespace simverbs::sim {

// The name of its class, without namespaces.
std::string NameOf(const Task& task);

}  // namespace simverbs::sim
