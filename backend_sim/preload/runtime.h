// The process's one simulated world, behind one lock. It is made by the first call that needs it,
// and never destroyed. A pump thread runs the core's events as their time comes on the wall
// clock, for programs that sleep or spin on memory.
//
// An entry point holds a Guard while it touches the core or a proxy, and never while it blocks.
// None is noexcept: a thread that is cancelled in a blocking call unwinds through it.
#pragma once

#include <condition_variable>
#include <deque>
#include <map>
#include <memory>
#include <mutex>

#include "backend_sim/faults/rule_injector.h"
#include "backend_sim/preload/journal.h"
#include "backend_sim/preload/proxies.h"

namespace simverbs::preload {

class Runtime final : public sim::EventSink {
 public:
  template <typename P>
  P& Make(Context* context) {
    auto proxy = std::make_unique<P>();
    proxy->context = context;
    return static_cast<P&>(*proxies_.emplace(proxy->address, std::move(proxy)).first->second);
  }

  // A proxy for a new core object.
  template <typename P>
  P& Make(Context* context, sim::Object& object) {
    P& proxy = Make<P>(context);
    object.owner = static_cast<Proxy*>(&proxy);
    return proxy;
  }

  template <typename P>
  std::vector<P*> All() const {
    std::vector<P*> all;
    for (const auto& [address, proxy] : proxies_) {
      if (auto* wanted = dynamic_cast<P*>(proxy.get())) all.push_back(wanted);
    }
    return all;
  }

  // Ends a proxy's life. Its memory stays for a while, so that a second destroy finds a stale
  // handle there and not garbage.
  void Retire(Proxy& proxy);

  // Each Find gives null, with a misuse report, for what is not alive. This one is for structs that
  // have no handle.
  template <typename P>
  P* Find(const void* raw) {
    const auto found = proxies_.find(raw);
    P* proxy = found != proxies_.end() ? dynamic_cast<P*>(found->second.get()) : nullptr;
    if (proxy == nullptr) ReportStale("context, channel, CM id or event");
    return proxy;
  }

  sim::Pd* Find(const ibv_pd* raw) { return Look(core.pds, raw, sim::ObjectKind::kPd); }
  sim::Key* Find(const ibv_mr* raw) { return Look(core.keys, raw, sim::ObjectKind::kRegion); }
  sim::Key* Find(const ibv_mw* raw) { return Look(core.keys, raw, sim::ObjectKind::kWindow); }
  sim::Cq* Find(const ibv_cq* raw) { return Look(core.cqs, raw, sim::ObjectKind::kCq); }
  sim::Qp* Find(const ibv_qp* raw) { return Look(core.qps, raw, sim::ObjectKind::kQp); }
  sim::Srq* Find(const ibv_srq* raw) { return Look(core.srqs, raw, sim::ObjectKind::kSrq); }
  sim::Address* Find(const ibv_ah* raw) {
    return Look(core.addresses, raw, sim::ObjectKind::kAddress);
  }

  // Reports what the program has left behind. Nothing happens if it never used the simulator.
  static void Finish();

  // In async_events.cc, completion_queues.cc and cm_events.cc.
  void OnAsyncEvent(sim::Host& host, sim::Object* object, AsyncEvent event) override;
  void OnNotification(sim::Cq& cq) override;
  void OnCmEvent(sim::CmId& end, const CmEvent& event) override;
  void OnActivity(sim::Host& /*host*/) override {}

  sim::Core core;
  std::deque<Device> devices;
  std::vector<sim::Handle> draining;  // Queue pairs in SQD that have asked for SQ_DRAINED.

 private:
  friend class Guard;
  using WallClock = std::chrono::steady_clock;

  Runtime(const char* folder, const Settings& settings);
  static Runtime& Get();

  template <typename T, typename Raw>
  T* Look(const sim::HandleTable<T>& table, const Raw* raw, sim::ObjectKind kind) {
    T* object = raw != nullptr ? table.Find(raw->handle) : nullptr;
    if (object != nullptr && object->kind == kind) return object;
    ReportStale(NounOf(kind));
    return nullptr;
  }

  void ReportStale(const char* noun) const;
  void AfterFork();
  void CatchUp();
  void RousePump();
  void Pump();

  std::mutex mutex_;
  std::condition_variable pump_signal_;
  bool pump_started_ = false;
  Time pump_wakes_at_ = kNever;
  WallClock::time_point origin_ = WallClock::now();
  Journal journal_;
  std::optional<sim::RuleInjector> injector_;
  std::map<const void*, std::unique_ptr<Proxy>> proxies_;
  std::deque<std::unique_ptr<Proxy>> retired_;
};

// Holds the lock, with the world brought up to the present and cancellation put off.
class Guard {
 public:
  Guard() : runtime_(Runtime::Get()) { Enter(); }
  Guard(const Guard&) = delete;
  Guard& operator=(const Guard&) = delete;
  ~Guard() {
    if (held_) Leave();
  }

  Runtime* operator->() const { return &runtime_; }
  sim::Core& core() const { return runtime_.core; }

  // Finds an object for the data path, where a pause fault on its host holds the caller up.
  template <typename Raw>
  auto* FindAwake(const Raw* raw) {
    auto* object = runtime_.Find(raw);
    for (; object != nullptr && object->host->paused_until > core().now;
         object = runtime_.Find(raw))
      Nap();
    return object;
  }

  // Lets go for a moment, for a destroy. After a second of that it says why the program hangs.
  void AwaitAcknowledgement(int naps_so_far);

 private:
  void Enter();
  void Leave();
  void Nap();

  Runtime& runtime_;
  int cancel_state_ = 0;
  bool held_ = false;
};

// The three ways in which rdma-core fails. Each sets errno.
inline std::nullptr_t Null(int error) {
  errno = error;
  return nullptr;
}

inline int Errno(int error) { return error != 0 ? errno = error : 0; }
inline int MinusOne(int error) { return Errno(error) != 0 ? -1 : 0; }

// Takes the next event of the mailbox in the proxy at `raw`, blocking as a read would. `use` gets
// it under the lock. Returns 0, or -1 with errno set.
template <typename P, typename Use>
int ReadEvent(const void* raw, Use use) {
  int error = 0;
  for (int fd = -1; error == 0; error = AwaitMail(fd)) {
    Guard guard;
    P* proxy = guard->Find<P>(raw);
    if (proxy != nullptr && proxy->events.size() != 0) {
      use(guard, proxy->events.Pop());
      return 0;
    }
    if (proxy == nullptr) return MinusOne(EBADF);
    proxy->events.DropStrayToken();
    fd = proxy->events.fd();
  }
  return MinusOne(error);
}

}  // namespace simverbs::preload
