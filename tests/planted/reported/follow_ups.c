// Programs for the search's follow-ups, which imitate no report. Some have a bug that only a
// follow-up reaches. The others are right, and only look as if they had one.
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "kit.h"

// ---- polled-deadline, timer-deadline ----
// After its deadline, the program cannot cope with the completion that it had been waiting for.

enum { kDeadlineS = 3 };

static void post_write(void) {
  const struct transfer write = {
      .opcode = IBV_WR_RDMA_WRITE, .buffer = local.words, .length = kWord, .peer_mr = remote.mr};
  require(post_transfer(&local, write), "ibv_post_send");
}

static bool has_completed(void) {
  struct ibv_wc completion;
  return ibv_poll_cq(local.cq, 1, &completion) == 1;
}

static bool give_up(useconds_t last_look_us) {
  usleep(last_look_us);
  insist(!has_completed() || !has_bug, "no completion comes after the deadline");
  return fail("no completion came");
}

static bool polled_deadline(void) {
  open_pair();
  post_write();
  for (const double end_s = now_s() + kDeadlineS; now_s() < end_s; usleep(500)) {
    if (has_completed()) return true;
  }
  return give_up(2000);
}

static bool timer_deadline(void) {
  open_pair();
  require(ibv_req_notify_cq(local.cq, 0) == 0, "ibv_req_notify_cq");
  post_write();
  const int timer = timerfd_create(CLOCK_MONOTONIC, 0);
  timerfd_settime(timer, 0, &(struct itimerspec){.it_value = {.tv_sec = kDeadlineS}}, NULL);
  struct pollfd watched[] = {{.fd = timer, .events = POLLIN},
                             {.fd = local.notifications->fd, .events = POLLIN}};
  require(poll(watched, 2, kForever) > 0, "poll");
  if (has_completed()) return true;
  give_up(10);
  sleep(1);
  return false;
}

// ---- watchdog ----
// It is right to expect no EINTR, since its only handler never returns.

static void on_alarm(int number) { _exit(128 + number); }

static bool watchdog(void) {
  sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
  alarm(200);
  open_pair();
  require(ibv_req_notify_cq(local.cq, 0) == 0, "ibv_req_notify_cq");
  post_write();
  struct pollfd watched = {.fd = local.notifications->fd, .events = POLLIN};
  insist(poll(&watched, 1, kForever) == 1, "poll succeeds");
  return next_succeeds(local.cq);
}

// ---- slow-poller ----
// It READs a flag until that is set, so it rightly needs fewer READs if it is held up.

static void* set_flag_later(void* unused) {
  usleep(250000);
  __atomic_store_n(&remote.words[0], 1, __ATOMIC_RELEASE);
  return unused;
}

static bool slow_poller(void) {
  open_pair();
  pthread_t setter = 0;
  require(pthread_create(&setter, NULL, set_flag_later, NULL) == 0, "pthread_create");
  const struct transfer look = {
      .opcode = IBV_WR_RDMA_READ, .buffer = local.words, .length = kWord, .peer_mr = remote.mr};
  while (post_transfer(&local, look) && next_succeeds(local.cq) && local.words[0] == 0)
    usleep(100000);
  pthread_join(setter, NULL);
  return local.words[0] == 1;
}

// ---- lease ----
// It exits with 0 after any error, even that of a deadline which a long pause makes it miss.

static bool lease(void) {
  open_pair();
  for (int renewal = 0; renewal < 5; ++renewal, usleep(300000)) {
    const double end_s = now_s() + 1;
    if (!write_to(remote.mr, 0) || now_s() > end_s) return has_bug;
  }
  return true;
}

// ---- Clients that dial again ----

// Only a client that has lost a connection minds if it cannot make the next.
static bool second_dial(void) {
  struct rdma_event_channel* channel = open_channel();
  bool has_lost_one = false;
  bool is_done = false;
  for (int attempt = 0; attempt < 3 && !is_done; ++attempt, usleep(50000)) {
    struct connection connection = {0};
    if (dial(channel, &connection)) {
      is_done = deliver(&connection, 1);
      has_lost_one = !is_done;
      close_connection(&connection);
    } else {
      insist(!has_lost_one || !has_bug, "the second dial succeeds");
    }
  }
  rdma_destroy_event_channel(channel);
  return is_done;
}

// It rightly gives up after five logins in a row have failed.
static bool logins(void) {
  struct rdma_event_channel* channel = open_channel();
  bool is_done = false;
  for (int attempt = 0, bad_logins = 0; attempt < 50 && bad_logins < 5 && !is_done; ++attempt) {
    struct connection connection = {0};
    const bool has_logged_in = dial(channel, &connection) && deliver(&connection, 0);
    bad_logins = has_logged_in ? 0 : bad_logins + 1;
    is_done = has_logged_in && deliver(&connection, 1) && deliver(&connection, 2);
    close_connection(&connection);
    usleep(50000);
  }
  rdma_destroy_event_channel(channel);
  return is_done;
}

// It rightly gives up after 100 ms, which is before the retries of a request have run out.
static bool hasty(void) {
  struct rdma_event_channel* channel = open_channel();
  bool is_done = false;
  for (const double end_s = now_s() + 0.1; !is_done && now_s() < end_s; usleep(30000)) {
    struct connection connection = {0};
    is_done = dial(channel, &connection) && deliver(&connection, 1);
    close_connection(&connection);
  }
  rdma_destroy_event_channel(channel);
  return is_done;
}

const struct reported_case follow_up_cases[] = {{"polled-deadline", polled_deadline, NULL},
                                                {"timer-deadline", timer_deadline, NULL},
                                                {"watchdog", watchdog, NULL},
                                                {"slow-poller", slow_poller, NULL},
                                                {"lease", lease, NULL},
                                                {"second-dial", second_dial, serve_passively},
                                                {"logins", logins, serve_passively},
                                                {"hasty", hasty, serve_passively},
                                                {0}};
