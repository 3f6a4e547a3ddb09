// An ordinary libibverbs program that knows nothing of simverbs: a queue pair sends five messages
// to itself. It has a bug on its error path, which a fault brings out.
#include <infiniband/verbs.h>
#include <stdio.h>

#include "loopback.h"

static enum ibv_wc_status send_one(struct ibv_qp* qp, const struct ibv_mr* mr) {
  struct ibv_sge from = {(uintptr_t)mr->addr, 64, mr->lkey};
  struct ibv_sge to = {from.addr + 64, 64, mr->lkey};
  struct ibv_recv_wr receive = {.sg_list = &to, .num_sge = 1};
  struct ibv_send_wr send = {.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND};
  struct ibv_recv_wr* bad_receive = NULL;
  struct ibv_send_wr* bad_send = NULL;
  check(!ibv_post_recv(qp, &receive, &bad_receive) && !ibv_post_send(qp, &send, &bad_send), "post");
  struct ibv_wc wc = {.status = IBV_WC_GENERAL_ERR};
  while (ibv_poll_cq(qp->recv_cq, 1, &wc) == 0) continue;
  return wc.status;
}

int main(void) {
  static char buffer[128];
  struct ibv_device** devices = ibv_get_device_list(NULL);
  check(devices && devices[0], "no RDMA device");
  struct ibv_context* context = ibv_open_device(devices[0]);
  ibv_free_device_list(devices);
  check(context != NULL, "ibv_open_device");
  struct ibv_pd* pd = ibv_alloc_pd(context);
  struct ibv_cq* cq = ibv_create_cq(context, 16, NULL, NULL, 0);
  check(pd && cq, "ibv_alloc_pd or ibv_create_cq");
  struct ibv_qp_init_attr init = {
      .send_cq = cq, .recv_cq = cq, .cap = {8, 8, 1, 1, 0}, .qp_type = IBV_QPT_RC};
  struct ibv_mr* mr = ibv_reg_mr(pd, buffer, sizeof buffer, IBV_ACCESS_LOCAL_WRITE);
  struct ibv_qp* qp = ibv_create_qp(pd, &init);
  check(mr && qp, "ibv_reg_mr or ibv_create_qp");
  connect_to_self(qp);

  for (int i = 1; i <= 5; ++i) {
    const enum ibv_wc_status status = send_one(qp, mr);
    printf("message %d: %s\n", i, ibv_wc_status_str(status));
    if (status == IBV_WC_SUCCESS) continue;
    ibv_destroy_cq(cq);  // The bug: the QP still uses it.
    break;
  }
  ibv_destroy_qp(qp);
  ibv_dereg_mr(mr);
  ibv_destroy_cq(cq);
  ibv_dealloc_pd(pd);
  return ibv_close_device(context);
}
