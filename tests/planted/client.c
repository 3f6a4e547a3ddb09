// planted_client BUG sends messages to host0, and saves their echoes in $SIMVERBS_SCRATCH/echoes.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "link.h"

enum result { kEchoed, kServerLeft, kFailed };

// Waits for the send's completion and the echo's, which may come in either order.
static enum result await_echo(struct link* link, size_t* length) {
  for (int nth = 0; nth < 2; ++nth) {
    struct ibv_wc completion;
    const enum news news = await_news(link, &completion);
    if (news != kCompletion) return news == kDisconnected ? kServerLeft : kFailed;
    if (completion.status != IBV_WC_SUCCESS && !has_bug("unchecked-status")) return kFailed;
    if (has_bug("assumed-order") && nth == 0 && completion.wr_id != kOut) return kFailed;
    const bool is_echo = has_bug("length-of-the-send") ? nth == 1 : completion.wr_id == kIn;
    if (is_echo && completion.byte_len <= sizeof(struct message)) *length = completion.byte_len;
  }
  return kEchoed;
}

static bool exchange(struct link* link, FILE* echoes) {
  // It stands for reading the input, which mostly gives a slow server the time that it needs.
  usleep(5000);
  for (int round = 0; round < kRounds; ++round) {
    snprintf(link->buffers[kOut].text, sizeof link->buffers[kOut].text, "round %d\n", round);
    if (!post_receive(link) || !post_send(link)) return false;
    size_t length = 0;
    const enum result result = await_echo(link, &length);
    if (result == kServerLeft && has_bug("disconnect-is-success")) return true;
    if (result != kEchoed) return fail("no echo came");
    fwrite(link->buffers[kIn].text, 1, strnlen(link->buffers[kIn].text, length), echoes);
  }
  return true;
}

// The server's farewell shows that it has ours.
static void leave(struct link* link) {
  if (rdma_disconnect(link->id) == 0) await_event(link, RDMA_CM_EVENT_DISCONNECTED, kPatienceMs);
}

int main(int argc, char** argv) {
  const char* scratch = getenv("SIMVERBS_SCRATCH");
  if (argc != 2 || scratch == NULL || chdir(scratch) != 0) return 2;
  planted_bug = argv[1];
  struct link link = {.events = rdma_create_event_channel()};
  if (link.events == NULL) return 1;
  FILE* echoes = fopen("echoes", "w");
  if (echoes == NULL) return 1;

  const bool connected = connect_to_server(&link);
  const bool done = connected && exchange(&link, echoes);
  if (connected) leave(&link);
  close_link(&link);
  rdma_destroy_event_channel(link.events);
  return fclose(echoes) == 0 && done ? 0 : 1;
}
