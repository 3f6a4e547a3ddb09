// One thread posts while another polls, or posts too.
#include <stddef.h>
#include <unistd.h>

#include "race.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static bool is_outstanding = false;

static void record_request(void) {
  pthread_mutex_lock(&lock);
  is_outstanding = true;
  pthread_mutex_unlock(&lock);
}

static void* match_completion(void* link) {
  await_completion(link);
  pthread_mutex_lock(&lock);
  require(is_outstanding, "a completion matches no request");
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void record_after_posting(struct link* link) {
  const pthread_t poller = start_thread(match_completion, link);
  if (repaired) record_request();
  send_letter(link, 'a');
  if (!repaired) record_request();
  pthread_join(poller, NULL);
}

static void* send_next_letter(void* link) {
  static char next = 'a';
  pthread_mutex_lock(&lock);
  const char letter = next++;
  if (!repaired) pthread_mutex_unlock(&lock);
  send_letter(link, letter);
  if (repaired) pthread_mutex_unlock(&lock);
  return NULL;
}

static void number_inside_the_lock_and_post_outside(struct link* link) {
  const pthread_t other = start_thread(send_next_letter, link);
  send_next_letter(link);
  pthread_join(other, NULL);
  await_completion(link);
  await_completion(link);
}

// The client begins when it is told to.
static void take_two_in_order(struct link* link) {
  post_receive(link);
  await_completion(link);
  post_receive(link);
  send_letter(link, 'r');
  for (int left = 3; left != 0; --left) await_completion(link);
  require(link->buffers[kIn].text[0] == 'b', "the messages came out of order");
}

static void ask_and_then_send_two(struct link* link) {
  post_receive(link);
  send_letter(link, '?');
  await_both(link);
  number_inside_the_lock_and_post_outside(link);
}

// The reply shows that the request has arrived, but not that its completion has been written.
static void expect_the_send_to_complete_first(struct link* link) {
  post_receive(link);
  send_letter(link, 'a');
  if (repaired) {
    await_both(link);
    return;
  }
  require(await_completion(link) == kOut, "a reply came for a request that is still being sent");
  await_completion(link);
}

static void reuse_the_buffer_after_a_nap(struct link* link) {
  link->buffers[kOut].text[0] = 'a';
  post_send(link);
  usleep(50);
  if (repaired) await_completion(link);
  link->buffers[kOut].text[0] = 'b';
  if (!repaired) await_completion(link);
}

const struct race posting_races[] = {
    {"record-after-post", take_one, record_after_posting},
    {"post-outside-lock", take_two_in_order, ask_and_then_send_two},
    {"reply-before-completion", answer_one, expect_the_send_to_complete_first},
    {"reuse-after-nap", take_one, reuse_the_buffer_after_a_nap},
    {NULL, NULL, NULL}};
