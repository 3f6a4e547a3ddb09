#include "link.h"

#include <arpa/inet.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const char* planted_bug = "none";

bool has_bug(const char* name) { return strcmp(planted_bug, name) == 0; }

bool fail(const char* what) {
  fprintf(stderr, "%s\n", what);
  return false;
}

struct rdma_cm_id* await_event(struct link* link, enum rdma_cm_event_type wanted, int patience_ms) {
  struct pollfd ready = {link->events->fd, POLLIN, 0};
  struct rdma_cm_event* event = NULL;
  if (poll(&ready, 1, patience_ms) != 1 || rdma_get_cm_event(link->events, &event) != 0)
    return NULL;
  struct rdma_cm_id* id = event->event == wanted ? event->id : NULL;
  rdma_ack_cm_event(event);
  return id;
}

static bool make_qp(struct link* link, unsigned inline_bytes) {
  struct ibv_qp_init_attr wanted = {.send_cq = link->cq,
                                    .recv_cq = link->cq,
                                    .cap = {.max_send_wr = 2,
                                            .max_recv_wr = 2,
                                            .max_send_sge = 1,
                                            .max_recv_sge = 1,
                                            .max_inline_data = inline_bytes},
                                    .qp_type = IBV_QPT_RC};
  return rdma_create_qp(link->id, link->pd, &wanted) == 0;
}

static bool make_cq(struct link* link) {
  link->cq = ibv_create_cq(link->id->verbs, 4, NULL, link->notifications, 0);
  return link->cq != NULL;
}

static bool make_queues(struct link* link) {
  link->buffers = calloc(2, sizeof *link->buffers);
  link->pd = ibv_alloc_pd(link->id->verbs);
  link->notifications = ibv_create_comp_channel(link->id->verbs);
  if (link->buffers == NULL || link->pd == NULL || link->notifications == NULL || !make_cq(link))
    return fail("cannot make the queues");
  link->mr = ibv_reg_mr(link->pd, link->buffers, 2 * sizeof *link->buffers, IBV_ACCESS_LOCAL_WRITE);
  if (link->mr == NULL && !has_bug("unchecked-region")) return fail("cannot register");

  if (make_qp(link, 64)) return true;
  // Some devices cannot send inline.
  if (has_bug("leaky-fallback") && !make_cq(link)) return fail("cannot make the queues");
  return make_qp(link, 0) || fail("cannot make the queue pair");
}

static struct ibv_sge sge_of(const struct link* link, int buffer) {
  return (struct ibv_sge){(uintptr_t)&link->buffers[buffer], sizeof *link->buffers, link->mr->lkey};
}

bool post_receive(struct link* link) {
  struct ibv_sge sge = sge_of(link, kIn);
  struct ibv_recv_wr request = {.wr_id = kIn, .sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* refused = NULL;
  return ibv_post_recv(link->id->qp, &request, &refused) == 0 || fail("cannot post a receive");
}

bool post_send(struct link* link) {
  struct ibv_sge sge = sge_of(link, kOut);
  struct ibv_send_wr request = {.wr_id = kOut,
                                .sg_list = &sge,
                                .num_sge = 1,
                                .opcode = IBV_WR_SEND,
                                .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr* refused = NULL;
  return ibv_post_send(link->id->qp, &request, &refused) == 0 || fail("cannot post a send");
}

bool connect_to_server(struct link* link) {
  struct sockaddr_in address = {
      .sin_family = AF_INET, .sin_port = htons(kPort), .sin_addr = {inet_addr("192.0.2.1")}};
  struct rdma_conn_param params = {.retry_count = 7};
  if (rdma_create_id(link->events, &link->id, NULL, RDMA_PS_TCP) != 0 ||
      rdma_resolve_addr(link->id, NULL, (struct sockaddr*)&address, kPatienceMs) != 0 ||
      await_event(link, RDMA_CM_EVENT_ADDR_RESOLVED, kPatienceMs) == NULL ||
      rdma_resolve_route(link->id, kPatienceMs) != 0 ||
      await_event(link, RDMA_CM_EVENT_ROUTE_RESOLVED, kPatienceMs) == NULL)
    return fail("cannot find the server");
  if (!make_queues(link)) return false;
  if (rdma_connect(link->id, &params) != 0 ||
      await_event(link, RDMA_CM_EVENT_ESTABLISHED, kPatienceMs) == NULL)
    return fail("cannot connect");
  return true;
}

static bool start_listening(struct link* link) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_port = htons(kPort)};
  return rdma_create_id(link->events, &link->listener, NULL, RDMA_PS_TCP) == 0 &&
         rdma_bind_addr(link->listener, (struct sockaddr*)&address) == 0 &&
         rdma_listen(link->listener, 1) == 0;
}

bool accept_client(struct link* link) {
  if (!start_listening(link)) return fail("cannot listen");
  link->id = await_event(link, RDMA_CM_EVENT_CONNECT_REQUEST, kForever);
  if (link->id == NULL || !make_queues(link)) return false;
  // The client may send as soon as it has our answer.
  if (!has_bug("late-receive") && !post_receive(link)) return false;
  struct rdma_conn_param params = {.rnr_retry_count = 0};
  if (rdma_accept(link->id, &params) != 0) {
    if (has_bug("double-free")) free(link->buffers);
    return fail("cannot accept");
  }
  return true;
}

static enum news take_event(struct link* link) {
  struct rdma_cm_event* event = NULL;
  if (rdma_get_cm_event(link->events, &event) != 0) return kTrouble;
  const enum rdma_cm_event_type type = event->event;
  rdma_ack_cm_event(event);
  if (type == RDMA_CM_EVENT_ESTABLISHED) return kEstablished;
  return type == RDMA_CM_EVENT_DISCONNECTED ? kDisconnected : kTrouble;
}

enum news await_news(struct link* link, struct ibv_wc* completion) {
  for (;;) {
    int found = ibv_poll_cq(link->cq, 1, completion);
    if (found == 0) {
      if (ibv_req_notify_cq(link->cq, 0) != 0) return kTrouble;
      // One may have come just before the arming.
      if (!has_bug("no-second-poll")) found = ibv_poll_cq(link->cq, 1, completion);
    }
    if (found != 0) return found > 0 ? kCompletion : kTrouble;

    struct pollfd ready[] = {{link->notifications->fd, POLLIN, 0}, {link->events->fd, POLLIN, 0}};
    if (poll(ready, 2, has_bug("no-timeout") ? kForever : kPatienceMs) <= 0) return kTrouble;
    if (ready[0].revents == 0) return take_event(link);
    struct ibv_cq* cq = NULL;
    void* context = NULL;
    if (ibv_get_cq_event(link->notifications, &cq, &context) != 0) return kTrouble;
    ibv_ack_cq_events(cq, 1);
  }
}

void close_link(struct link* link) {
  if (link->id != NULL && link->id->qp != NULL) rdma_destroy_qp(link->id);
  if (link->mr != NULL) ibv_dereg_mr(link->mr);
  if (link->cq != NULL) ibv_destroy_cq(link->cq);
  if (link->notifications != NULL) ibv_destroy_comp_channel(link->notifications);
  if (link->pd != NULL) ibv_dealloc_pd(link->pd);
  if (link->id != NULL) rdma_destroy_id(link->id);
  if (link->listener != NULL) rdma_destroy_id(link->listener);
  free(link->buffers);
}
