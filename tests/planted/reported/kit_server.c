#include "kit.h"

static struct rdma_cm_id* listener;
static bool has_lost_device = false;

static void turn_away(struct rdma_cm_id* id) {
  rdma_reject(id, NULL, 0);
  rdma_destroy_id(id);
}

bool serve_each_client(void (*serve)(struct connection* connection)) {
  struct rdma_event_channel* channel = open_channel();
  struct sockaddr_in address = address_of_host(0);
  require(rdma_create_id(channel, &listener, NULL, RDMA_PS_TCP) == 0, "rdma_create_id");
  require(rdma_bind_addr(listener, (struct sockaddr*)&address) == 0, "rdma_bind_addr");
  require(rdma_listen(listener, 8) == 0, "rdma_listen");

  struct rdma_cm_event event;
  while (!has_lost_device && next_event(channel, kIdleMs, &event)) {
    has_lost_device = event.event == RDMA_CM_EVENT_DEVICE_REMOVAL;
    if (event.event != RDMA_CM_EVENT_CONNECT_REQUEST) continue;
    struct connection connection = {.id = event.id};
    struct rdma_conn_param parameters = {.rnr_retry_count = 7};
    if (equip(&connection) && rdma_accept(connection.id, &parameters) == 0) {
      serve(&connection);
    } else {
      rdma_reject(connection.id, NULL, 0);
    }
    close_connection(&connection);
  }
  hang_up(&listener);
  rdma_destroy_event_channel(channel);
  return true;
}

struct rdma_cm_event* take_clients_event(int timeout_ms) {
  struct rdma_cm_event* event = take_event(listener->channel, timeout_ms);
  if (event == NULL) return NULL;
  const enum rdma_cm_event_type type = event->event;
  struct rdma_cm_id* id = event->id;
  if (type == RDMA_CM_EVENT_DEVICE_REMOVAL) has_lost_device = true;
  if (id != listener && type != RDMA_CM_EVENT_CONNECT_REQUEST) return event;
  rdma_ack_cm_event(event);
  if (id != listener) turn_away(id);
  return NULL;
}

bool await_clients_event(enum rdma_cm_event_type* type) {
  const double deadline_s = now_s() + kIdleS;
  do {
    struct rdma_cm_event* event = take_clients_event(kIdleMs);
    if (event != NULL) {
      *type = event->event;
      rdma_ack_cm_event(event);
      return true;
    }
  } while (now_s() < deadline_s);
  return false;
}

// The client's words land in the receives that were posted when it was accepted.
static void await_departure(struct connection* connection) {
  (void)connection;
  enum rdma_cm_event_type event = RDMA_CM_EVENT_ESTABLISHED;
  while (event == RDMA_CM_EVENT_ESTABLISHED) {
    if (!await_clients_event(&event)) return;
  }
}

bool serve_passively(void) { return serve_each_client(await_departure); }
