// An armed CQ tells only of the completions that come later.
#include <stddef.h>
#include <unistd.h>

#include "race.h"

static void sleep_with_no_second_poll(struct link* link) {
  send_letter(link, 'a');
  while (poll_once(link) == kNothing) {
    arm(link);
    if (repaired && poll_once(link) != kNothing) break;
    sleep_until_cq_event(link);
  }
}

static void arm_after_posting(struct link* link) {
  if (repaired) arm(link);
  send_letter(link, 'a');
  if (!repaired) arm(link);
  sleep_until_cq_event(link);
  require(poll_once(link) == kOut, "the event had no completion");
}

static void answer_after_some_work(struct link* link) {
  await_completion(link);
  usleep(100);
  send_letter(link, 'a');
  await_completion(link);
}

static void arm_again_after_draining(struct link* link) {
  post_receive(link);
  arm(link);
  send_letter(link, 'a');
  for (int left = 2; left != 0;) {
    sleep_until_cq_event(link);
    if (repaired) arm(link);
    while (poll_once(link) != kNothing) --left;
    if (!repaired) arm(link);
  }
}

const struct race arming_races[] = {
    {"no-second-poll", take_one, sleep_with_no_second_poll},
    {"arm-after-post", take_one, arm_after_posting},
    {"arm-after-drain", answer_after_some_work, arm_again_after_draining},
    {NULL, NULL, NULL}};
