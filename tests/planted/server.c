// planted_server BUG echoes each message of one client.
#include <unistd.h>

#include "link.h"

static bool echo(struct link* link) {
  int received = 0;
  int sent = 0;
  int completed = 0;
  for (;;) {
    struct ibv_wc completion;
    const enum news news = await_news(link, &completion);
    if (news == kTrouble) return fail("the client has gone quiet");
    if (news == kDisconnected) return sent == kRounds || fail("the client left early");
    if (news == kEstablished && has_bug("late-receive") && !post_receive(link)) return false;
    if (news != kCompletion) continue;
    // Only the client can judge the last echo. It fails here even when it has arrived, if its ACK
    // is lost and the client leaves.
    if (completion.status != IBV_WC_SUCCESS && sent < kRounds) return fail("a request failed");
    if (completion.wr_id == kIn) ++received;
    if (completion.wr_id == kOut) ++completed;

    // The last echo is the device's until its completion, even if the client has answered it.
    if (received == sent || completed != sent) continue;
    link->buffers[kOut] = link->buffers[kIn];
    if (++sent < kRounds && !post_receive(link)) return false;
    if (!post_send(link)) return false;
    if (has_bug("sleep-for-completion")) {
      usleep(10000);
      link->buffers[kOut] = (struct message){""};
    }
  }
}

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  planted_bug = argv[1];
  struct link link = {.events = rdma_create_event_channel()};
  if (link.events == NULL) return 1;
  const bool served = accept_client(&link) && echo(&link);
  close_link(&link);
  rdma_destroy_event_channel(link.events);
  return served ? 0 : 1;
}
