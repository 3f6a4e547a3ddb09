// For the C examples: an RC queue pair that is its own peer.
#pragma once

#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

static inline void check(int ok, const char* what) {
  if (ok) return;
  perror(what);
  exit(2);
}

static inline void connect_to_self(struct ibv_qp* qp) {
  struct ibv_qp_attr attr = {
      .qp_state = IBV_QPS_INIT, .qp_access_flags = IBV_ACCESS_REMOTE_WRITE, .port_num = 1};
  int mask = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
  check(!ibv_modify_qp(qp, &attr, mask), "to INIT");

  attr = (struct ibv_qp_attr){
      .qp_state = IBV_QPS_RTR,
      .path_mtu = IBV_MTU_1024,
      .dest_qp_num = qp->qp_num,
      .ah_attr = {.grh = {.sgid_index = 1, .hop_limit = 1}, .is_global = 1, .port_num = 1}};
  check(!ibv_query_gid(qp->context, 1, 1, &attr.ah_attr.grh.dgid), "ibv_query_gid");
  mask = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
         IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
  check(!ibv_modify_qp(qp, &attr, mask), "to RTR");

  attr = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .timeout = 14, .retry_cnt = 6};
  mask = IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
         IBV_QP_MAX_QP_RD_ATOMIC;
  check(!ibv_modify_qp(qp, &attr, mask), "to RTS");
}
