// A mesh's results for --prometheus.
#pragma once

#include <span>
#include <string>

#include "mesh/verdict.h"
#include "prometheus.h"

namespace simverbs::tools::rping {

// Of one round of the nodes in this process.
std::string ToPrometheus(std::span<const mesh::Line> round, bool ok);
std::string ToPrometheus(const MeshVerdict& verdict);

}  // namespace simverbs::tools::rping
