// What the parts of the connection manager ask of each other.
#pragma once

#include <cstdint>
#include <string_view>

#include "state.h"

namespace simverbs::sim {

// addresses.cc
// The path from `id` to its peer.
Path PathOf(const CmId& id);
void OnResolveTimer(CmId& id);
CmId* FindListener(const Host& host, PortSpace space, const SocketAddress& address);
void ReleasePort(CmId& id);

// connections.cc
// That of the UD queue pairs in the id's port space.
uint32_t QkeyOf(const CmId& id);
// Null if the id moves no queue pair.
Qp* QpOf(const CmId& id);
// Takes the id's queue pair, if it has one, to RTS.
int ActivateQp(CmId& id);
void Establish(CmId& id);
void SendReject(CmId& id, uint16_t reason, std::string_view private_data = {});
void Disconnect(CmId& id);
// Ends the id's life as a connection, and flushes its queue pair.
void Close(CmId& id);
void DestroyCmId(CmId& id);

// messages.cc
void OnCmMessage(Host& host, const Packet& packet);
void OnCmTimer(CmId& id);
// Sends the id's REQ, REP or DREQ until it is answered.
void StartExchange(CmId& id, CmState state);
void SendCm(CmId& id, CmMessage message);
void EnterTimewait(CmId& id);
void RaiseCm(CmId& id, const CmEvent& event);
// The private data that a message of this type carries for the application.
size_t PrivateDataRoom(const Host& host, CmType type);

// iwarp.cc
// The errno, negated, that stands for a reject reason.
int IwarpStatusOf(uint16_t reject_reason);
// What a program is told to set, and what the kernel then really sets.
QpAttributes IwarpStepTo(QpState state);
void AdaptToTcp(QpAttributes& step);
int ModifyIwarpQp(Qp& qp, const QpAttributes& change);
// The client has taken the server's reply, so the server's sends may go.
void OnClientReady(Qp& qp);
// Ends the connection of a queue pair that has stopped.
void CloseStreamOf(const Qp& qp);
void ResetRequestsOf(const CmId& listener);

// multicast.cc
void LeaveAllGroups(CmId& id);

// The statuses of a SIDR_REP.
inline constexpr uint16_t kSidrUnsupported = 1;
inline constexpr uint16_t kSidrRejected = 2;

}  // namespace simverbs::sim
