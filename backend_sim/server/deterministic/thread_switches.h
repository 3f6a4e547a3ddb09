// The threads' part in a schedule. It names them, tells each at which of its points to stop, and
// has the Scheduler make the switch there.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "deterministic/process_table.h"
#include "deterministic/switch_story.h"
#include "simverbs/scheduler/switch_keeper.h"

namespace simverbs::server {

class ThreadSwitches {
 public:
  // All four must outlive it.
  ThreadSwitches(channel::Turns& turns, scheduler::Scheduler& scheduler,
                 scheduler::SwitchKeeper& keeper, SwitchStory& story)
      : turns_(turns), scheduler_(scheduler), keeper_(keeper), story_(story) {}

  // The Scheduler has the thread already.
  void OnRoot(ThreadId thread, const std::string& name) { Begin(thread, name, nullptr); }
  void OnChild(ThreadId thread, ThreadId maker);
  // Leaves the thread ready or held.
  void OnPoint(ThreadId thread, scheduler::Point point);
  void OnTurn(ThreadId thread) { story_.OnTurn(thread, threads_.at(thread).name); }
  void OnEnd(ThreadId thread);

  // Tells the keeper how many points the live threads have passed.
  void NoteCounts() const;

 private:
  struct Thread {
    std::string name{};
    uint32_t children = 0;
  };

  void Begin(ThreadId thread, const std::string& name, const channel::ThreadSlot* maker);
  void MakeSwitch(ThreadId thread, scheduler::Point point, const channel::ThreadSlot* witness);
  void NoteCountsOf(ThreadId thread) const;

  channel::Turns& turns_;
  scheduler::Scheduler& scheduler_;
  scheduler::SwitchKeeper& keeper_;
  SwitchStory& story_;
  std::map<ThreadId, Thread> threads_;
};

}  // namespace simverbs::server
