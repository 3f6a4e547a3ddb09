// The interface's connections and listeners over the core's CM ids, which they then own.
#pragma once

#include <memory>

#include "backend_sim/sim_backend.h"

namespace simverbs::sim {

std::unique_ptr<Connection> WrapConnection(SimBackend& backend, CmId& id);
std::unique_ptr<Listener> WrapListener(SimBackend& backend, CmId& id);

// Hands an event of the core to the object that owns `id`, or for a request to its listener.
void DeliverCmEvent(SimBackend& backend, CmId& id, const CmEvent& event);

}  // namespace simverbs::sim
