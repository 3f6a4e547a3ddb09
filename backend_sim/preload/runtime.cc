#include "backend_sim/preload/runtime.h"

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "backend_sim/core/format.h"
#include "backend_sim/faults/script.h"
#include "backend_sim/observe/misuse_log.h"
#include "backend_sim/preload/entry_points.h"
#include "backend_sim/preload/user_memory.h"

namespace simverbs::preload {
namespace {

// Events run this far ahead of the wall clock. So a short transfer is over by the program's next
// call, however fast the machine, and one thread alone sees the same order in every run.
constexpr Duration kLead = std::chrono::microseconds(100);
// Low enough that a program which fills a table to see it refuse has the memory for that.
constexpr DeviceLimits kLimits = {
    .max_qp = 1 << 16, .max_cq = 1 << 16, .max_regions = 1 << 18, .max_pd = 1 << 16};
constexpr int kEventsPerTurn = 4096;
constexpr size_t kRetiredKept = 4096;
constexpr timespec kNap = {0, 1'000'000};
constexpr int kNapsPerSecond = 1000;

std::atomic<Runtime*> made_runtime = nullptr;

// After the program's own destructors, which may well free verbs objects.
[[gnu::destructor]] void AtExit() { Runtime::Finish(); }

}  // namespace

Runtime::Runtime(const char* folder, const Settings& settings)
    : core(settings.seed, *this), journal_(core, folder, settings) {
  core.guarded_copy = GuardedCopy;
  core.watch_buffers = true;
  for (uint32_t i = 0; i < settings.devices; ++i) {
    SetUpDevice(devices.emplace_back(),
                core.AddHost({.device = "sim" + std::to_string(i),
                              .link_layer = settings.infiniband ? LinkLayer::kInfiniBand
                                                                : LinkLayer::kEthernet,
                              .mtu_bytes = settings.mtu_bytes,
                              .limits = kLimits}));
  }
  for (sim::Rule& rule : sim::ParseScript(settings.rules).rules)
    (injector_ ? *injector_ : injector_.emplace(core)).Add(std::move(rule));
}

Runtime& Runtime::Get() {
  static Runtime& runtime = *[] {
    int cancel_state = 0;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
    const char* folder = std::getenv(kFolderVariable);
    Settings settings;
    if (folder != nullptr && !(std::ifstream(std::string(folder) + kSettingsFile) >> settings)) {
      std::fprintf(stderr, "simverbs: cannot read the settings in %s, so using the defaults\n",
                   folder);
      settings = {};
      folder = nullptr;
    }
    made_runtime = new Runtime(folder, settings);
    pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                   [] { Get().AfterFork(); });
    pthread_setcancelstate(cancel_state, nullptr);
    return made_runtime.load();
  }();
  return runtime;
}

// In the child, whose copy of the world is not the one that the reports and files describe.
void Runtime::AfterFork() {
  made_runtime = nullptr;
  core.interests = 0;
  // The pump that waits on this stayed in the parent.
  std::construct_at(&pump_signal_);
  pump_started_ = false;
  pump_wakes_at_ = kNever;
  mutex_.unlock();
}

void Runtime::Finish() {
  Runtime* runtime = made_runtime;
  if (runtime == nullptr) return;
  // A signal handler may have called exit while this very thread held the lock.
  std::unique_lock lock(runtime->mutex_, std::defer_lock);
  for (int naps = 0; !lock.try_lock(); ++naps) {
    if (naps == kNapsPerSecond) return;
    nanosleep(&kNap, nullptr);
  }
  runtime->CatchUp();
  sim::ReportLeaks(runtime->core);
  const auto report = [&](const sim::Host& host, size_t count, const char* noun) {
    if (count != 0)
      runtime->core.Report(host, sim::MisuseKind::kLeak, sim::Count(count, noun) + " leaked");
  };
  for (const Device& device : runtime->devices)
    report(*device.host, device.contexts.size() - (device.cm_context != nullptr ? 1 : 0),
           "device context");
  report(*runtime->core.hosts[0], runtime->All<Channel>().size(), "completion channel");
  report(*runtime->core.hosts[0], runtime->All<CmChannel>().size(), "event channel");
  runtime->journal_.Flush();
  runtime->core.interests = 0;
}

void Runtime::Retire(Proxy& proxy) {
  if (proxy.context != nullptr)
    proxy.context->events.Extract(
        [&](const Context::Event& event) { return event.subject == &proxy; });
  retired_.push_back(std::move(proxies_.extract(proxy.address).mapped()));
  if (retired_.size() > kRetiredKept) retired_.pop_front();
}

void Runtime::ReportStale(const char* noun) const {
  core.Report(*core.hosts[0], sim::MisuseKind::kBadCall,
              std::string("a call's ") + noun + " is destroyed, or was never made");
}

void Runtime::CatchUp() {
  const Time wall = WallClock::now() - origin_;
  int events = 0;
  while (events < kEventsPerTurn && core.RunNextEvent(wall + kLead)) ++events;
  if (events < kEventsPerTurn) {
    core.now = std::max(core.now, wall);
  } else if (core.now < wall) {
    origin_ += wall - core.now;  // The machine cannot keep up, so virtual time slips.
  }
  std::erase_if(draining, [&](sim::Handle handle) {
    sim::Qp* qp = core.qps.Find(handle);
    if (qp == nullptr || qp->state != QpState::kSendDrained) return true;
    if (IsDraining(*qp)) return false;
    core.Raise(*qp->host, qp, AsyncEvent::kSendQueueDrained);
    return true;
  });
}

void Runtime::RousePump() {
  if (core.NextEventTime() >= pump_wakes_at_) return;
  pump_wakes_at_ = core.NextEventTime();
  if (std::exchange(pump_started_, true)) return pump_signal_.notify_one();
  // The program's signals are for its own threads.
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread(&Runtime::Pump, this).detach();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

void Runtime::Pump() {
  std::unique_lock lock(mutex_);
  while (true) {
    if (pump_wakes_at_ == kNever) {
      pump_signal_.wait(lock);
      continue;
    }
    // Never at once: a program that polls does the work itself, and must get the lock.
    const auto due = std::max(origin_ + pump_wakes_at_, WallClock::now() + kLead / 2);
    if (pump_signal_.wait_until(lock, due) == std::cv_status::no_timeout) continue;
    CatchUp();
    journal_.Flush();
    pump_wakes_at_ = core.NextEventTime();
  }
}

void Guard::Enter() {
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state_);
  runtime_.mutex_.lock();
  held_ = true;
  runtime_.CatchUp();
}

void Guard::Leave() {
  const int error = errno;
  runtime_.journal_.Flush();
  runtime_.RousePump();
  held_ = false;
  runtime_.mutex_.unlock();
  pthread_setcancelstate(cancel_state_, nullptr);
  errno = error;
}

void Guard::Nap() {
  Leave();
  nanosleep(&kNap, nullptr);
  Enter();
}

void Guard::AwaitAcknowledgement(int naps_so_far) {
  if (naps_so_far == kNapsPerSecond)
    std::fputs("simverbs: a destroy is waiting for an event that was read and never acknowledged\n",
               stderr);
  Nap();
}

}  // namespace simverbs::preload
