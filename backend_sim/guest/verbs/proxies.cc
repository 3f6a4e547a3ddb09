#include "verbs/proxies.h"

#include <algorithm>
#include <cstdio>
#include <ctime>
#include <deque>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

namespace simverbs::preload {
namespace {

struct Proxies {
  std::map<const void*, std::unique_ptr<Proxy>> live;
  std::deque<std::unique_ptr<Proxy>> retired;
};

// It is never destroyed, because exit handlers make verbs calls.
Proxies& TheProxies() {
  static Proxies& proxies = *new Proxies;
  return proxies;
}

void WakeDestroyer(const Proxy& proxy) {
  if (proxy.acknowledged != nullptr) sem_post(proxy.acknowledged.get());
}

// Blocks until the semaphore is posted, and says why if that takes a second.
void AwaitPost(sem_t& semaphore, const char* why) {
  timespec deadline{};
  clock_gettime(CLOCK_MONOTONIC, &deadline);
  ++deadline.tv_sec;
  do {
    if (sem_clockwait(&semaphore, CLOCK_MONOTONIC, &deadline) == 0) return;
  } while (errno == EINTR);
  std::fprintf(stderr, "simverbs: %s\n", why);
  while (sem_wait(&semaphore) != 0) {
  }
}

}  // namespace

Proxy& Adopt(std::unique_ptr<Proxy> proxy, ibv_context* context) {
  proxy->context = context;
  const void* address = proxy->address;
  return *(TheProxies().live[address] = std::move(proxy));
}

Proxy* ProxyAt(const void* raw) {
  const auto found = TheProxies().live.find(raw);
  return found != TheProxies().live.end() ? found->second.get() : nullptr;
}

void Retire(Proxy& proxy) {
  constexpr size_t kRetiredKept = 4096;
  proxy.OnRetire();
  WakeDestroyer(proxy);
  Proxies& proxies = TheProxies();
  proxies.retired.push_back(std::move(proxies.live.extract(proxy.address).mapped()));
  if (proxies.retired.size() > kRetiredKept) proxies.retired.pop_front();
}

void RetireAllOf(const ibv_context* context) {
  std::vector<Proxy*> doomed;
  for (const auto& [address, proxy] : TheProxies().live) {
    if (proxy->context == context) doomed.push_back(proxy.get());
  }
  for (Proxy* proxy : doomed) Retire(*proxy);
}

void Acknowledge(Session& session, Proxy& proxy, unsigned count, const char* what) {
  if (count > proxy.unacknowledged) {
    session.Report(DeviceOf(proxy.context).index, sim::MisuseKind::kBadCall,
                   std::string("more ") + what +
                       " are acknowledged than were read, so a real destroy would hang");
  }
  proxy.unacknowledged -= std::min<int64_t>(proxy.unacknowledged, count);
  if (proxy.unacknowledged == 0) WakeDestroyer(proxy);
}

void RetireOnceAcknowledged(Session& session, const void* raw) {
  constexpr char kWait[] = "a destroy is waiting for an event that was read and never acknowledged";
  if (Proxy* proxy = ProxyAt(raw); proxy != nullptr && proxy->unacknowledged > 0) {
    // Another thread may end the proxy meanwhile, and this one may be cancelled.
    const auto acknowledged = proxy->acknowledged = std::make_shared<sem_t>();
    sem_init(acknowledged.get(), 0, 0);
    session.NoteWait(kWait);
    session.Block([&] { AwaitPost(*acknowledged, kWait); });
    session.NoteWait();
  }
  if (Proxy* proxy = ProxyAt(raw)) Retire(*proxy);
}

Context* FindContext(Session& session, const ibv_context* raw) {
  auto* context = Find<Context>(raw);
  if (context == nullptr && !session.fabric().devices.empty())
    session.Report(session.fabric().devices[0].index, sim::MisuseKind::kBadCall,
                   "a call's device context is closed, or was never opened");
  return context;
}

}  // namespace simverbs::preload
