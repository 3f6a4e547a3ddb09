// Two processes tell each other things through a FIFO, which knows nothing of the adapters.
#include <fcntl.h>
#include <stddef.h>
#include <sys/stat.h>
#include <unistd.h>

#include "race.h"

// It returns once the other end has opened it too.
static int open_fifo(int mode) {
  mkfifo("fifo", 0600);
  const int fifo = open("fifo", mode);
  require(fifo >= 0, "cannot open the FIFO");
  return fifo;
}

static void tell(int fifo) { require(write(fifo, "!", 1) == 1, "cannot tell"); }

static void await_word(int fifo) {
  char word = 0;
  require(read(fifo, &word, 1) == 1, "no word came");
}

static void send_when_told(struct link* link) {
  await_word(open_fifo(O_RDONLY));
  send_letter(link, 'a');
  await_completion(link);
}

static void say_ready_before_posting(struct link* link) {
  const int fifo = open_fifo(O_WRONLY);
  if (repaired) post_receive(link);
  tell(fifo);
  if (!repaired) post_receive(link);
  await_completion(link);
}

static void read_when_told(struct link* link) {
  await_word(open_fifo(O_RDONLY));
  // It stands for a slower channel, such as TCP.
  usleep(20);
  require(link->buffers[kIn].text[0] == 'a', "the data has not arrived");
}

static void say_sent_before_the_completion(struct link* link) {
  const int fifo = open_fifo(O_WRONLY);
  send_letter(link, 'a');
  if (repaired) await_completion(link);
  tell(fifo);
  if (!repaired) await_completion(link);
}

const struct race two_process_races[] = {
    {"ready-before-receive", send_when_told, say_ready_before_posting},
    {"told-before-completion", read_when_told, say_sent_before_the_completion},
    {NULL, NULL, NULL}};
