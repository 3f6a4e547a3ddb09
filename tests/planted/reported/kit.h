// What the imitations of publicly reported bugs share. They are for the simulator only.
//
//   planted_reported CASE bug|fixed [serve]
//
// A case runs either as one process with two devices, or as a client and a server. It exits with 0
// if it noticed nothing wrong, 1 if it did, 3 if the device lacks a feature, and 9 if a call
// failed. It aborts where the imitated program has an assertion. Every wait of a repaired twin has
// a deadline.
#pragma once

#include <netinet/in.h>
#include <rdma/rdma_cma.h>
#include <stdbool.h>

struct reported_case {
  const char* name;
  bool (*run)(void);
  bool (*serve)(void);  // Null if the case is one process.
};

// Each list ends with an empty case.
extern const struct reported_case completion_cases[];
extern const struct reported_case dialling_cases[];
extern const struct reported_case follow_up_cases[];
extern const struct reported_case memory_cases[];
extern const struct reported_case posting_cases[];
extern const struct reported_case service_cases[];
extern const struct reported_case start_up_cases[];
extern const struct reported_case teardown_cases[];

extern bool has_bug;

// ---- Checks and waits ----

// The patience is longer than two lost CM messages take.
enum { kPatienceS = 10, kPatienceMs = 1000 * kPatienceS, kForever = -1 };

// Prints a line and returns false.
bool fail(const char* format, ...) __attribute__((format(printf, 1, 2)));
// Unless it `holds`, the process prints `what` and exits with 9.
void require(bool holds, const char* what);
// The program's own assertion: unless it `holds`, the process prints `what` and aborts.
void insist(bool holds, const char* what);

double now_s(void);
// Sleeps between two polls, for longer the longer that there has been nothing to do.
void nap(double idle_s);
bool is_readable(int fd, int timeout_ms);
bool next_completion(struct ibv_cq* cq, struct ibv_wc* completion, double timeout_s);
bool next_succeeds(struct ibv_cq* cq);

// ---- Queue pairs that are connected without the connection manager ----

enum {
  kAllAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |
               IBV_ACCESS_REMOTE_ATOMIC,
  kWord = sizeof(uint64_t)
};

struct end {
  struct ibv_context* device;
  struct ibv_pd* pd;
  struct ibv_comp_channel* notifications;
  struct ibv_cq* cq;
  struct ibv_mr* mr;  // Of `words`.
  struct ibv_qp* qp;
  uint64_t words[1024];
};

// Whatever a case leaves open here is closed when it returns.
extern struct end local;
extern struct end remote;
// What queue pairs get when they are connected. The default is 7, which means without limit.
extern uint8_t rnr_retry;

// It makes a queue pair too.
void open_end(struct end* end, int device);
void close_end(struct end* end);
union ibv_gid gid_of(const struct end* end);
void connect_end(struct end* end, uint32_t peer_qp_num, union ibv_gid peer_gid);
// Opens `local` and `remote` on the first two devices, and connects them.
void open_pair(void);
// Replaces both queue pairs.
void reconnect_pair(void);

struct transfer {
  uint64_t id;
  enum ibv_wr_opcode opcode;
  const struct ibv_mr* mr;  // The end's own region if it is null.
  void* buffer;
  uint32_t length;
  const struct ibv_mr* peer_mr;  // For a READ or a WRITE.
  size_t peer_offset;
};

// Posts a signalled request.
bool post_transfer(struct end* end, struct transfer transfer);
// Posts a receive for one word. Its id is the address of that word.
bool post_receive(struct ibv_qp* qp, const struct ibv_mr* mr, const uint64_t* word);
// Writes 64 bytes from `local`, and waits for the completion.
bool write_to(const struct ibv_mr* peer_mr, size_t peer_offset);

// ---- Connections of the connection manager, whose messages are one word ----

enum { kReceives = 8 };

struct connection {
  struct rdma_cm_id* id;  // Null if it is closed.
  struct ibv_pd* pd;
  struct ibv_cq* cq;
  struct ibv_mr* mr;
  uint64_t slots[kReceives];
};

// The service's port on host0, host1 and so on, at the address that the simulator gives the host.
struct sockaddr_in address_of_host(int host);
// The channel does not block.
struct rdma_event_channel* open_channel(void);
// The caller must acknowledge the event. Null if none comes in time.
struct rdma_cm_event* take_event(struct rdma_event_channel* channel, int timeout_ms);
// A copy of the next event, which has been acknowledged.
bool next_event(struct rdma_event_channel* channel, int timeout_ms, struct rdma_cm_event* copy);

bool create_qp_on(struct rdma_cm_id* id, struct ibv_pd* pd, struct ibv_cq* cq, uint32_t receives);
// Disconnects and destroys the id and its queue pair, if there are any.
void hang_up(struct rdma_cm_id** id);
// Gives the connection's id a queue pair, with a receive for each slot.
bool equip(struct connection* connection);
void close_connection(struct connection* connection);

// The steps of dialling host0. After a failure, the caller closes the connection.
bool start_dialling(struct rdma_event_channel* channel, struct connection* connection);
// Takes the step that follows an event. False if the step fails, or the event reports an error.
bool continue_dialling(struct connection* connection, enum rdma_cm_event_type event);
bool finish_dialling(struct connection* connection);
// All the steps. After a failure, the connection is closed.
bool dial(struct rdma_event_channel* channel, struct connection* connection);

// Posts an inline, signalled send, whose id is 0.
bool send_word(struct ibv_qp* qp, uint64_t word);
// Sends a word, and waits for the completion.
bool deliver(struct connection* connection, uint64_t word);
// Sends a word, and waits for the reply.
bool call(struct connection* connection, uint64_t word);

// ---- A server on host0 that has one client at a time ----

enum { kIdleS = 30, kIdleMs = 1000 * kIdleS };

// Accepts each client and calls `serve`, which owns the connection until it returns. The connection
// may not be established yet. The server ends when no client has come for kIdleS.
bool serve_each_client(void (*serve)(struct connection* connection));
// The server's next event about a client, which the caller must acknowledge. Null if there is none
// in time, or if the event was about something else, such as a second client, who is rejected.
struct rdma_cm_event* take_clients_event(int timeout_ms);
// Waits up to kIdleS for the next event about the client, and acknowledges it.
bool await_clients_event(enum rdma_cm_event_type* type);
// Serves each client by waiting until it leaves.
bool serve_passively(void);
