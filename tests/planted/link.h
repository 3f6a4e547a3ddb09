// What the planted client and server share: one RC connection, and a wait for its next news.
//
// Each program takes the name of a bug as its first argument, and has that bug and no other. With
// "none" it is the careful twin of them all.
#pragma once

#include <rdma/rdma_cma.h>
#include <stdbool.h>

enum { kPort = 7471, kRounds = 2, kPatienceMs = 1000, kForever = -1 };

struct message {
  char text[32];
};

struct link {
  struct rdma_event_channel* events;
  struct rdma_cm_id* listener;
  struct rdma_cm_id* id;
  struct ibv_pd* pd;
  struct ibv_comp_channel* notifications;
  struct ibv_cq* cq;
  struct ibv_mr* mr;
  struct message* buffers;  // Indexed by the two values below, which are also the requests' ids.
};

enum { kOut, kIn };

enum news { kCompletion, kEstablished, kDisconnected, kTrouble };

extern const char* planted_bug;
bool has_bug(const char* name);
// Prints `what` and returns false.
bool fail(const char* what);

// The id of the event, if it comes in time and is the one that is wanted.
struct rdma_cm_id* await_event(struct link* link, enum rdma_cm_event_type wanted, int patience_ms);
bool connect_to_server(struct link* link);
// It posts one receive, and does not wait for the connection to be established. Neither end tries
// again if it meets no receive.
bool accept_client(struct link* link);
bool post_receive(struct link* link);
bool post_send(struct link* link);
enum news await_news(struct link* link, struct ibv_wc* completion);
// Frees whatever has been made.
void close_link(struct link* link);
