// Polls a list of clients that each end by themselves.
#pragma once

#include <list>

#include "simverbs/task.h"

namespace simverbs::mesh {

// It takes each one that is done out of the list, and then calls `on_done` with it. That may add
// more.
template <typename Client, typename OnDone>
Progress PollEach(std::list<Client>& clients, Time now, OnDone on_done) {
  Progress all;
  for (auto client = clients.begin(); client != clients.end();) {
    const Progress progress = client->Poll(now);
    all = Combine(all, progress.done ? Progress{.progressed = true} : progress);
    const auto polled = client++;
    if (!progress.done) continue;
    std::list<Client> finished;
    finished.splice(finished.end(), clients, polled);
    on_done(finished.front());
  }
  return all;
}

}  // namespace simverbs::mesh
