#include "proxies.h"

#include <cstdio>
#include <deque>
#include <map>
#include <memory>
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

void RetireOnceAcknowledged(Session& session, const void* raw) {
  constexpr int kNapsPerSecond = 1000;
  constexpr char kWait[] = "a destroy is waiting for an event that was read and never acknowledged";
  const auto must_wait = [&] {
    const Proxy* proxy = ProxyAt(raw);
    return proxy != nullptr && proxy->unacknowledged > 0;
  };
  if (must_wait()) {
    session.NoteWait(kWait);
    for (int naps = 0; must_wait(); ++naps) {
      if (naps == kNapsPerSecond) std::fprintf(stderr, "simverbs: %s\n", kWait);
      session.Nap();
    }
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
