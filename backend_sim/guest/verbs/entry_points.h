// What the files of entry points need of each other.
#pragma once

#include "verbs/proxies.h"

namespace simverbs::preload {

// Each of these files puts its inline calls into a new context.
void AddPortOperations(verbs_context& verbs);
void AddMemoryOperations(verbs_context& verbs);
void AddCqOperations(verbs_context& verbs);
void AddSrqOperations(verbs_context& verbs);
void AddQpOperations(verbs_context& verbs);
void AddPostOperations(verbs_context& verbs);

// polling.cc: ibv_poll_cq, which also gives the time of each completion if `times` is not
// null.
int PollCq(ibv_cq* cq, int room, ibv_wc* out, Time* times);

// extended_polling.cc
void AddPollingCalls(ibv_cq_ex& cq);

// posting.cc. With `all_or_none`, a request that is refused keeps all the others out too.
PostResult PostSends(Session& session, ibv_qp* qp, SendList& list, bool all_or_none);

// work_request_builder.cc
void AddBuilderCalls(ibv_qp_ex& qp);

}  // namespace simverbs::preload
