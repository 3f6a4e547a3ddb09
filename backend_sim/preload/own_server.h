// The server on a thread of this process, for when the library is preloaded with no simverbs-run
// around it. It has one device, and prints misuse reports on stderr. The process's descendants
// share it.
#pragma once

#include <string>

namespace simverbs::preload {

// Call it under a Session. Returns the server's folder; empty, after a complaint, if it cannot
// start.
std::string StartOwnServer();

}  // namespace simverbs::preload
