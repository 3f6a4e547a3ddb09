// Bugs in the end that makes a connection.
#include "kit.h"

enum { kWords = 4, kAttempts = 5, kRetryDelayMs = 100 };

// ---- late-error ----
// A CM error event is taken never to reach an endpoint that is already down. Since Linux 6.0,
// UNREACHABLE can come to an id in any state, when its neighbour entry changes.

static struct rdma_cm_id* expect(struct rdma_event_channel* channel, enum rdma_cm_event_type type) {
  struct rdma_cm_event event;
  require(next_event(channel, kPatienceMs, &event) && event.event == type, rdma_event_str(type));
  return event.id;
}

static bool watch_idle_connection(struct rdma_event_channel* channel) {
  bool is_up = true;
  struct rdma_cm_event event;
  while (next_event(channel, kPatienceMs, &event)) {
    const bool is_error = event.event == RDMA_CM_EVENT_UNREACHABLE ||
                          event.event == RDMA_CM_EVENT_CONNECT_ERROR ||
                          event.event == RDMA_CM_EVENT_REJECTED;
    if (has_bug && is_error) insist(is_up, "an error comes only to an endpoint that is up");
    is_up = fail("%s", rdma_event_str(event.event));
  }
  return is_up;
}

static bool late_error(void) {
  struct rdma_event_channel* clients_channel = open_channel();
  struct rdma_event_channel* servers_channel = open_channel();
  struct sockaddr_in from = address_of_host(0);
  struct sockaddr_in to = address_of_host(1);
  from.sin_port = 0;

  struct rdma_cm_id* listener = NULL;
  require(rdma_create_id(servers_channel, &listener, NULL, RDMA_PS_TCP) == 0, "rdma_create_id");
  require(rdma_bind_addr(listener, (struct sockaddr*)&to) == 0, "rdma_bind_addr");
  require(rdma_listen(listener, 1) == 0, "rdma_listen");

  struct rdma_cm_id* client = NULL;
  require(rdma_create_id(clients_channel, &client, NULL, RDMA_PS_TCP) == 0, "rdma_create_id");
  require(rdma_resolve_addr(client, (struct sockaddr*)&from, (struct sockaddr*)&to, 2000) == 0,
          "rdma_resolve_addr");
  expect(clients_channel, RDMA_CM_EVENT_ADDR_RESOLVED);
  require(rdma_resolve_route(client, 2000) == 0, "rdma_resolve_route");
  expect(clients_channel, RDMA_CM_EVENT_ROUTE_RESOLVED);
  require(create_qp_on(client, NULL, NULL, 4), "rdma_create_qp");
  require(rdma_connect(client, NULL) == 0, "rdma_connect");

  struct rdma_cm_id* server = expect(servers_channel, RDMA_CM_EVENT_CONNECT_REQUEST);
  require(create_qp_on(server, NULL, NULL, 4), "rdma_create_qp");
  require(rdma_accept(server, NULL) == 0, "rdma_accept");
  expect(clients_channel, RDMA_CM_EVENT_ESTABLISHED);
  expect(servers_channel, RDMA_CM_EVENT_ESTABLISHED);

  const bool stayed_up = watch_idle_connection(clients_channel);
  hang_up(&client);
  hang_up(&server);
  hang_up(&listener);
  rdma_destroy_event_channel(clients_channel);
  rdma_destroy_event_channel(servers_channel);
  return stayed_up;
}

// ---- unacked-event ----
// perftest, https://github.com/linux-rdma/perftest/pull/60
// The loop over CM events leaves at an error without acknowledging the event, so rdma_destroy_id
// blocks for ever.

static bool dispatch_events(struct connection* connection) {
  for (;;) {
    struct rdma_cm_event* event = take_event(connection->id->channel, kPatienceMs);
    if (event == NULL) return fail("no event came");
    const enum rdma_cm_event_type type = event->event;
    if (!continue_dialling(connection, type)) {
      if (!has_bug) rdma_ack_cm_event(event);
      return fail("cannot go on after %s", rdma_event_str(type));
    }
    rdma_ack_cm_event(event);
    if (type == RDMA_CM_EVENT_ESTABLISHED) return true;
  }
}

static bool unacked_event(void) {
  struct rdma_event_channel* channel = open_channel();
  struct connection connection = {0};
  bool succeeded = start_dialling(channel, &connection) && dispatch_events(&connection);
  for (uint64_t word = 0; succeeded && word < kWords; ++word)
    succeeded = deliver(&connection, word);
  close_connection(&connection);
  rdma_destroy_event_channel(channel);
  return succeeded;
}

// ---- stuck-reconnect ----
// NBS, https://github.com/ydb-platform/nbs/issues/4489
// A timer starts each attempt to reconnect. If the attempt fails at once, in looking up the
// address, nothing sets the timer again, and the endpoint stays disconnected with its requests
// waiting. The report has a second symptom, at the first connection, which is not imitated.

static bool reconnect(struct rdma_event_channel* channel, struct connection* connection) {
  int timer_ms = kRetryDelayMs;
  for (int attempt = 0; attempt < kAttempts; ++attempt) {
    close_connection(connection);
    is_readable(channel->fd, timer_ms);  // The event loop sleeps until an event or the timer.
    timer_ms = kForever;
    if (!start_dialling(channel, connection)) {
      if (!has_bug) timer_ms = kRetryDelayMs;
      continue;
    }
    if (finish_dialling(connection)) return true;
    timer_ms = kRetryDelayMs;
  }
  return fail("the server is gone");
}

static bool stuck_reconnect(void) {
  struct rdma_event_channel* channel = open_channel();
  struct connection connection = {0};
  bool is_connected = dial(channel, &connection);
  uint64_t delivered = 0;
  int failures = 0;
  while (is_connected && delivered < kWords) {
    if (deliver(&connection, delivered)) {
      ++delivered;
    } else {
      ++failures;
      is_connected = failures < kAttempts && reconnect(channel, &connection);
    }
  }
  close_connection(&connection);
  rdma_destroy_event_channel(channel);
  return delivered == kWords;
}

const struct reported_case dialling_cases[] = {
    {"late-error", late_error, NULL},
    {"unacked-event", unacked_event, serve_passively},
    {"stuck-reconnect", stuck_reconnect, serve_passively},
    {0}};
