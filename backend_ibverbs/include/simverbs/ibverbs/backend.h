// The interface over libibverbs and librdmacm: this machine's real devices.
#pragma once

#include <memory>

#include "simverbs/backend.h"

namespace simverbs::ibverbs {

// Opens nothing yet, so it cannot fail; the first call that needs a device says if there is none.
// The caller owns the backend. librdmacm shares each device's asynchronous events across the
// process, so keep one backend alive at a time.
std::unique_ptr<Backend> CreateBackend();

}  // namespace simverbs::ibverbs
