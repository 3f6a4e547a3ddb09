// Reads the nodes' lines from a file or a pipe, for a merge.
#pragma once

#include <functional>
#include <string>

#include "absl/status/status.h"
#include "simverbs/mesh/line.h"

namespace simverbs::mesh {

// `path` may be "-". It fails if the input cannot be read, is over its limit, or is a compressed or
// re-encoded log.
absl::Status ReadLines(const std::string& path, LineReader& reader,
                       const std::function<void()>& on_progress);

}  // namespace simverbs::mesh
