// A credit stands for a receive that the peer has posted.
#include <stddef.h>

#include "race.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t granted = PTHREAD_COND_INITIALIZER;
static int credits = 1;

static void grant_before_posting_again(struct link* link) {
  await_completion(link);
  if (repaired) post_receive(link);
  send_letter(link, 'c');
  if (!repaired) post_receive(link);
  await_both(link);
}

static void send_again_with_the_credit(struct link* link) {
  post_receive(link);
  send_letter(link, 'a');
  await_both(link);
  send_letter(link, 'b');
  await_completion(link);
}

static void* send_if_there_is_a_credit(void* link) {
  pthread_mutex_lock(&lock);
  const bool may_send = credits > 0;
  if (may_send && repaired) --credits;
  pthread_mutex_unlock(&lock);
  if (!may_send) return NULL;
  send_letter(link, 'a');
  pthread_mutex_lock(&lock);
  if (!repaired) --credits;
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void spend_one_credit_in_two_threads(struct link* link) {
  const pthread_t other = start_thread(send_if_there_is_a_credit, link);
  send_if_there_is_a_credit(link);
  pthread_join(other, NULL);
  for (int spent = 1 - credits; spent != 0; --spent) await_completion(link);
}

static void* take_the_credit_back(void* link) {
  await_both(link);
  pthread_mutex_lock(&lock);
  ++credits;
  pthread_cond_signal(&granted);
  pthread_mutex_unlock(&lock);
  return NULL;
}

static void look_for_a_credit_and_then_wait(struct link* link) {
  post_receive(link);
  --credits;
  const pthread_t poller = start_thread(take_the_credit_back, link);
  send_letter(link, 'a');
  pthread_mutex_lock(&lock);
  const bool had_none = credits == 0;
  pthread_mutex_unlock(&lock);
  pthread_mutex_lock(&lock);
  if (repaired ? credits == 0 : had_none) pthread_cond_wait(&granted, &lock);
  pthread_mutex_unlock(&lock);
  pthread_join(poller, NULL);
}

const struct race credit_races[] = {
    {"credit-before-receive", grant_before_posting_again, send_again_with_the_credit},
    {"credit-spent-twice", take_one, spend_one_credit_in_two_threads},
    {"lost-credit-wakeup", answer_one, look_for_a_credit_and_then_wait},
    {NULL, NULL, NULL}};
