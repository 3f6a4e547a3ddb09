#include "deterministic/thread_switches.h"

namespace simverbs::server {

using scheduler::Point;

void ThreadSwitches::OnChild(ThreadId thread, ThreadId maker) {
  // In a long chain of processes, each of which makes the next, the later ones share a name.
  constexpr size_t kLongestName = 200;
  Thread& parent = threads_.at(maker);
  const std::string name = parent.name + "." + std::to_string(++parent.children);
  Begin(thread, name.substr(0, kLongestName), &turns_.threads[maker]);
}

void ThreadSwitches::Begin(ThreadId thread, const std::string& name,
                           const channel::ThreadSlot* maker) {
  threads_[thread] = {name};
  auto& counters = turns_.points[thread];
  for (size_t point = 0; point < counters.size(); ++point)
    counters[point] = {0, keeper_.NextAfter(name, static_cast<Point>(point), 0)};
  channel::PointCounter& start = counters[static_cast<size_t>(Point::kStart)];
  if (++start.passed == start.next_switch) MakeSwitch(thread, Point::kStart, maker);
}

void ThreadSwitches::OnPoint(ThreadId thread, Point point) {
  scheduler_.Yield(thread);
  if (!IsAdapters(point)) MakeSwitch(thread, point, &turns_.threads[thread]);
}

void ThreadSwitches::MakeSwitch(ThreadId thread, Point point, const channel::ThreadSlot* witness) {
  const std::string& name = threads_.at(thread).name;
  channel::PointCounter& counter = turns_.points[thread][static_cast<size_t>(point)];
  const scheduler::Switch forced = keeper_.Make(name, point, counter.passed);
  counter.next_switch = keeper_.NextAfter(name, point, counter.passed);
  story_.OnSwitch(thread, forced, witness);
  if (forced.rank != 0) scheduler_.SetRank(thread, forced.rank);
  scheduler_.Block(thread, {scheduler::Wait::Kind::kHeld, After(scheduler_.now(), forced.wait)});
}

void ThreadSwitches::OnEnd(ThreadId thread) {
  NoteCountsOf(thread);
  story_.OnEnd(thread, threads_.at(thread).name);
  threads_.erase(thread);
}

void ThreadSwitches::NoteCountsOf(ThreadId thread) const {
  for (size_t point = 0; point < scheduler::kThreadPoints; ++point)
    keeper_.NoteCount(threads_.at(thread).name, static_cast<Point>(point),
                      turns_.points[thread][point].passed);
}

void ThreadSwitches::NoteCounts() const {
  for (const auto& [thread, unused] : threads_) NoteCountsOf(thread);
}

}  // namespace simverbs::server
