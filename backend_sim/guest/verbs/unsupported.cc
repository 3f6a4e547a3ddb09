// Every other entry point that takes one of our objects. The real libraries would look for their
// private parts behind it, so none of these may reach them.
#include <rdma/rsocket.h>

#include "verbs/session.h"

namespace simverbs::preload {
extern "C" {
// NOLINTBEGIN(readability-named-parameter)

int ibv_query_ece(ibv_qp*, ibv_ece*) { return Errno(EOPNOTSUPP); }
int ibv_set_ece(ibv_qp*, ibv_ece*) { return Errno(EOPNOTSUPP); }
int ibv_resolve_eth_l2_from_gid(ibv_context*, ibv_ah_attr*, uint8_t[ETHERNET_LL_SIZE], uint16_t*) {
  return -Errno(EOPNOTSUPP);
}
ibv_context* ibv_import_device(int) { return Null(EOPNOTSUPP); }
ibv_pd* ibv_import_pd(ibv_context*, uint32_t) { return Null(EOPNOTSUPP); }
ibv_mr* ibv_import_mr(ibv_pd*, uint32_t) { return Null(EOPNOTSUPP); }
ibv_dm* ibv_import_dm(ibv_context*, uint32_t) { return Null(EOPNOTSUPP); }
void ibv_unimport_pd(ibv_pd*) { errno = EOPNOTSUPP; }
void ibv_unimport_mr(ibv_mr*) { errno = EOPNOTSUPP; }
void ibv_unimport_dm(ibv_dm*) { errno = EOPNOTSUPP; }

// NOLINTEND(readability-named-parameter)
}  // extern "C"
}  // namespace simverbs::preload
