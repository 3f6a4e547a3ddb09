// What can befall a host, for the injector to call. Where a function takes a `qp_num`, 0 means
// all of the host's queue pairs.
#pragma once

#include "backend_sim/core/core.h"

namespace simverbs::sim {

void FlushQps(Core& core, Host& host, uint32_t qp_num);
void OverrunCqs(Core& core, Host& host, uint32_t qp_num);
void DisconnectIds(Core& core, Host& host, uint32_t qp_num);
// Rejects the requests that await an answer, or else the next to come.
void RejectRequests(Core& core, Host& host);
// Outages nest: the link is up again after as many RestoreLink as CutLink.
void CutLink(Core& core, Host& host);
void RestoreLink(Core& core, Host& host);
void RemoveDevice(Core& core, Host& host);
void Crash(Core& core, Host& host);

}  // namespace simverbs::sim
