// The connection manager, as the core offers it to its adapters. Calls return 0 or an errno, and
// events go to the sink.
//
//   active   Idle > AddressResolved > RouteResolved > ReqSent -REP-> [RepReceived] > Established
//   passive  (Listening -REQ-> a new id) ReqReceived -accept-> RepSent -RTU-> Established
//   either   Established -disconnect-> DreqSent -DREP-> Timewait > Closed
//            Established -DREQ-> DreqReceived -disconnect-> Timewait > Closed
//
// REQ, REP and DREQ are sent again until they are answered. A REJ closes an id that is connecting.
#pragma once

#include "backend_sim/core/core.h"

namespace simverbs::sim {

// cm_addresses.cc
Made<CmId> CreateCmId(Core& core, Host& host);
int CmBind(Core& core, CmId& id, const SocketAddress& address);
int CmListen(Core& core, CmId& id, int backlog);
int CmResolveAddress(Core& core, CmId& id, const SocketAddress& peer, Duration timeout);
int CmResolveRoute(Core& core, CmId& id);
// The address that `host` would send to `peer` from; nothing if there is no route.
std::optional<SocketAddress> SourceAddress(const Core& core, const Host& host,
                                           const SocketAddress& peer);
bool HasAddress(const Host& host, const SocketAddress& address);
// The path from `id` to its peer.
Path PathOf(const Core& core, const CmId& id);
void OnResolveTimer(Core& core, CmId& id);
CmId* FindListener(const Host& host, const SocketAddress& address);
void ReleasePort(CmId& id);

// cm_connections.cc
// Puts a new queue pair in INIT, and leaves its further steps to `id`.
int CmAttachQp(Core& core, CmId& id, Qp& qp);
// Nothing if `id` does not yet know enough for that step.
std::optional<QpAttributes> CmStepTo(const Core& core, const CmId& id, QpState state);
int CmConnect(Core& core, CmId& id, const ConnectParams& params);
// The application has taken the request, which frees its place in the backlog.
void CmTakeRequest(Core& core, CmId& id);
int CmAccept(Core& core, CmId& id, const ConnectParams& params);
int CmReject(Core& core, CmId& id, std::string_view private_data);
int CmEstablish(Core& core, CmId& id);
int CmDisconnect(Core& core, CmId& id);
void DestroyCmId(Core& core, CmId& id);

// The same steps, for the core's own use: call faults do not see them.
void SendReject(Core& core, CmId& id, uint16_t reason, std::string_view private_data = {});
void Disconnect(Core& core, CmId& id);
// Takes the id's queue pair, if it has one, to RTS.
int ActivateQp(Core& core, CmId& id);

// cm_messages.cc
void OnCmMessage(Core& core, const Packet& packet);
void OnCmTimer(Core& core, CmId& id);
// Sends the id's REQ, REP or DREQ until it is answered.
void StartExchange(Core& core, CmId& id, CmId::State state);
void SendCm(Core& core, CmId& id, CmMessage message);
void EnterTimewait(Core& core, CmId& id);
// Ends the id's life as a connection, and flushes its queue pair.
void Close(Core& core, CmId& id);
// Fails the id's QP, unless it has none or that is in RESET.
void FlushQpOf(Core& core, const CmId& id);
void RaiseCm(Core& core, CmId& id, const CmEvent& event);

}  // namespace simverbs::sim
