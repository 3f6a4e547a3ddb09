// The simulated HCAs, fabric and connection manager: all of their state, and their clock.
//
// The core is passive. Nothing happens except in a call from verbs.h or cm.h, or in RunNextEvent.
// It has no threads, descriptors, globals or wall clock; one thread uses it at a time.
#pragma once

#include <algorithm>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "backend_sim/core/qp.h"

namespace simverbs::sim {

// An object, or the errno of why there is none.
template <typename T>
struct Made {
  T* object = nullptr;
  int error = 0;
};

struct Core {
  static constexpr size_t kMaxHosts = 49151;  // The unicast LIDs.

  Core(uint64_t seed, EventSink& sink) : seed(seed), sink(sink) {}
  Core(const Core&) = delete;
  Core& operator=(const Core&) = delete;

  Host& AddHost(HostConfig config);
  void AddObserver(Observer& observer);

  Time NextEventTime() const { return std::min(traffic.first().when, timeouts.earliest()); }

  // Runs the next event if it is due by `limit`.
  bool RunNextEvent(Time limit) {
    Timer& next = traffic.first();
    if (next.when >= timeouts.earliest()) [[unlikely]]
      return RunEitherNext(limit);
    if (next.when > limit) return false;
    traffic.PopFirst();
    now = next.when;
    next.fire(*this, next.owner);
    return true;
  }

  bool RunEitherNext(Time limit);
  void RunUntil(Time time);

  // Sets or moves a timer, which timeouts.Cancel stops.
  void Schedule(Timer& timer, Time when);

  // Sets a timer that is not pending, and will be neither moved nor stopped.
  void ScheduleTraffic(Timer& timer, Time when) {
    timer.when = when;
    timer.sequence = next_sequence++;
    if (!traffic.TryInsert(timer)) [[unlikely]]
      Schedule(timer, when);
  }

  bool Wants(Record::Kind kind) const {
    return __builtin_expect((interests & MaskOf(kind)) != 0, false);
  }
  void Emit(Record record) const;
  // Reports a misuse, and returns `error` for the caller to fail with.
  [[gnu::cold, gnu::noinline]] int Report(const Host& host, MisuseKind kind,
                                          const std::string& text, int error = 0) const;
  void Raise(Host& host, Object* object, AsyncEvent event);

  // The errno that a call fails with before it starts: an injected one, or ENODEV.
  int Enter(Host& host, Call call) const {
    const int error = injector != nullptr ? injector->OnCall(host, call) : 0;
    return error == 0 && host.removed ? ENODEV : error;
  }

  template <typename T>
  Made<T> Create(HandleTable<T>& table, Host& host, ObjectKind kind, uint32_t limit) {
    uint32_t& live = host.live[static_cast<size_t>(kind)];
    if (table.full() || live >= limit) return {.error = ENOMEM};
    ++live;
    T& object = table.Create();
    object.kind = kind;
    object.host = &host;
    return {&object};
  }

  template <typename T>
  void Destroy(HandleTable<T>& table, T& object) {
    --object.host->live[static_cast<size_t>(object.kind)];
    table.Destroy(object);
  }

  const uint64_t seed;
  EventSink& sink;
  Injector* injector = nullptr;
  // Whether to notice payloads that change in flight, at the cost of reading each twice more.
  bool watch_buffers = false;
  // Replaces memcpy for application memory that may have been unmapped; false is a failure.
  bool (*guarded_copy)(void* to, const void* from, size_t bytes) = nullptr;

  Time now{};
  uint64_t next_sequence = 0;
  // Timeouts are many and rarely due, so they are kept out of the way of packets.
  TimerLine traffic;
  TimerHeap timeouts;

  std::vector<std::unique_ptr<Host>> hosts;
  std::map<Gid, Host*> hosts_by_address;
  HandleTable<Pd> pds;
  HandleTable<Key> keys;
  HandleTable<Cq> cqs;
  HandleTable<Srq> srqs;
  HandleTable<Qp> qps;
  HandleTable<Address> addresses;
  HandleTable<CmId> cm_ids;
  // The passive id for each active one, so that a repeated REQ is known. The entries of the
  // latest closed connections stay, as a stand-in for timewait.
  std::map<Handle, Handle> cm_requests;
  std::deque<Handle> closed_requests;

  std::vector<std::unique_ptr<Packet>> packets;
  Packet* free_packets = nullptr;

  std::vector<Observer*> observers;
  uint32_t interests = 0;
};

inline void NoteActivity(Core& core, Host& host) {
  if (host.spinning) core.sink.OnActivity(host);
}

}  // namespace simverbs::sim
