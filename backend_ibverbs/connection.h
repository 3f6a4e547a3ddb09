// Connections and listeners over librdmacm's ids. Each owns its id, whose context points back to
// it as an EventSource<CmEvent>.
#pragma once

#include <rdma/rdma_cma.h>

#include <functional>
#include <memory>

#include "simverbs/connection.h"

namespace simverbs::ibverbs {

// The backend's device for a context; null if it cannot be opened.
using DeviceFinder = std::function<Device*(ibv_context*)>;

// `find_device` must outlive what these return.
std::unique_ptr<Connection> OwnConnection(rdma_cm_id* id, const DeviceFinder& find_device);
std::unique_ptr<Listener> OwnListener(rdma_cm_id* id);

// Hands every waiting event of the non-blocking `channel` to its object.
void ReadCmEvents(rdma_event_channel* channel, const DeviceFinder& find_device);

// Whole milliseconds, rounded up, as librdmacm takes its timeouts.
int TimeoutMs(Duration timeout);

}  // namespace simverbs::ibverbs
