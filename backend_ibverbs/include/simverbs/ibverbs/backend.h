// The interface over libibverbs and librdmacm: this machine's real devices.
#pragma once

#include <memory>

#include "simverbs/backend.h"

namespace simverbs::ibverbs {

// Opens no device yet, so it cannot fail; the first call that needs a device says if there is none.
// The caller owns the backend. A process may have several, such as one for each thread, and they
// have the same clock. The first to use a device reads its events, and any other does so once it
// has made a CQ there; each event goes to the backend that it concerns.
std::unique_ptr<Backend> CreateBackend();

}  // namespace simverbs::ibverbs
