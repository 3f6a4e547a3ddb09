// Links: routing, the pool of packets, their time on the wire, and whose turn it is to send.
#pragma once

#include "backend_sim/core/core.h"

namespace simverbs::sim {

// routes.cc
// `path` must have passed CheckPath.
Route FindRoute(const Core& core, const Host& source, const Path& path);
// The way back to the sender of `packet`.
Route ReverseRoute(const Packet& packet);
// 0 if `host` can use `path`; otherwise reports why not, as a failure of `what`.
int CheckPath(const Core& core, const Host& host, const Path& path, const char* what);

// fabric.cc
// A packet from the pool. It goes back through Transmit or Release.
Packet& NewPacket(Core& core, Host& source, const Route& route, uint32_t payload_bytes);
void Release(Core& core, Packet& packet);

// Puts `packet` on its source's link, where the injector may have its way with it.
void Transmit(Core& core, Packet& packet, Duration extra_delay = {});

// turns.cc
// Gives `qp` turns on the link until it has nothing to send.
void RequestLink(Core& core, Qp& qp);
void LeaveLink(Qp& qp);
void ServeLink(Core& core, Host& host);

}  // namespace simverbs::sim
