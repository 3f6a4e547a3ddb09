// What the parts of the simulated device ask of each other. Adapters use verbs.h.
#pragma once

#include "backend_sim/core/core.h"

namespace simverbs::sim {

// requester.cc. SendNextRequest sends at most one packet, and says whether it wants another turn.
bool SendNextRequest(Core& core, Qp& qp);
void OnResponse(Core& core, Qp& qp, Packet& packet);
void OnQpTimer(Core& core, Qp& qp);

// responder.cc
void OnRequest(Core& core, Qp& qp, Packet& packet);
bool SendNextReply(Core& core, Qp& qp);

// datagram.cc
bool SendNextDatagram(Core& core, Qp& qp);
void OnDatagram(Core& core, Qp& qp, Packet& packet);

// post_send.cc
// The error of a request that cannot even start, or kSuccess.
CompletionStatus CheckRequest(Core& core, Qp& qp, uint64_t sequence);
// Fills `out` from the request's payload, starting at `offset`. False if a key is bad.
bool FetchPayload(Core& core, Qp& qp, uint64_t sequence, uint32_t offset, std::span<std::byte> out);

// receive_queues.cc
// Makes the oldest posted receive the active one. False if there is none.
bool TakeReceive(Core& core, Qp& qp);
// Stores part of a message in the active receive.
CompletionStatus FillReceive(Core& core, Qp& qp, uint32_t offset, std::span<std::byte> data);

// completions.cc
// Completes the oldest send.
void RetireSend(Core& core, Qp& qp, CompletionStatus status);
// Completes the active receive; its id and QP number are filled in here.
void RetireReceive(Core& core, Qp& qp, Completion completion, bool solicited);
void ReleaseHeld(Core& core, HeldCompletions& held);
void Overrun(Core& core, Cq& cq);

// queue_pairs.cc
// Moves to ERR and flushes: receives first, then sends, each in posting order.
void FailQp(Core& core, Qp& qp);
// Moves to RESET and discards all work.
void ResetQp(Core& core, Qp& qp);
void SetState(Core& core, Qp& qp, QpState state);

// transitions.cc: ModifyQp for the core's own use, which call faults do not see.
int ApplyChange(Core& core, Qp& qp, const QpAttributes& change);

// memory.cc
CompletionStatus BindWindow(Core& core, Qp& qp, const Binding& binding, uint32_t key);
bool InvalidateKey(Core& core, Qp& qp, uint32_t key, MisuseKind blame);

}  // namespace simverbs::sim
