// Destroying verbs objects, one at a time or with their context.
#include "backend_sim/core/format.h"
#include "backend_sim/core/verbs.h"
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

int DestroyInCore(sim::Core& core, sim::Pd& pd) {
  if (As<Proxy>(pd).address != DeviceOf(*pd.host).cm_pd) return DestroyPd(core, pd);
  return core.Report(*pd.host, sim::MisuseKind::kInUse,
                     "the connection manager's own protection domain is destroyed", EBUSY);
}

int DestroyInCore(sim::Core& core, sim::Cq& cq) {
  auto& proxy = As<CqProxy>(cq);
  const int error = DestroyCq(core, cq);
  if (error != 0 || proxy.channel == nullptr) return error;
  --proxy.channel->raw.refcnt;
  proxy.channel->events.Extract([&](const CqProxy* event) { return event == &proxy; });
  return 0;
}

int DestroyInCore(sim::Core& core, sim::Key& key) { return DestroyKey(core, key); }
int DestroyInCore(sim::Core& core, sim::Srq& srq) { return DestroySrq(core, srq); }

int DestroyInCore(sim::Core& core, sim::Qp& qp) {
  DestroyQp(core, qp);
  return 0;
}

int DestroyInCore(sim::Core& core, sim::Address& address) {
  DestroyAddress(core, address);
  return 0;
}

template <typename T>
int Destroy(Guard& guard, T& object) {
  auto& proxy = As<Proxy>(object);
  const int error = DestroyInCore(guard.core(), object);
  if (error == 0) guard->Retire(proxy);
  return error;
}

// First waits until the object's events have been acknowledged, as libibverbs does.
template <typename Raw>
int DestroyByHandle(const Raw* raw) {
  Guard guard;
  for (int naps = 0;; guard.AwaitAcknowledgement(naps++)) {
    auto* object = guard->Find(raw);
    if (object == nullptr) return Errno(ENOENT);
    if (object->users != 0 || As<Proxy>(*object).unacknowledged <= 0)
      return Errno(Destroy(guard, *object));
  }
}

template <typename T>
void DestroyAll(Guard& guard, const Context& context, const sim::HandleTable<T>& table,
                sim::ObjectKind kind) {
  size_t count = 0;
  table.ForEach([&](T& object) {
    if (object.kind != kind || As<Proxy>(object).context != &context) return;
    ++count;
    Destroy(guard, object);
  });
  if (count != 0)
    guard.core().Report(*context.host, sim::MisuseKind::kLeak,
                        sim::Count(count, NounOf(kind)) + " leaked");
}

}  // namespace

void AddDestroyOperations(verbs_context& verbs) {
  verbs.context.ops.dealloc_mw = [](ibv_mw* raw) { return DestroyByHandle(raw); };
}

void DestroyLeftovers(Guard& guard, const Context& context) {
  using Kind = sim::ObjectKind;
  const sim::Core& core = guard.core();
  DestroyAll(guard, context, core.qps, Kind::kQp);
  DestroyAll(guard, context, core.addresses, Kind::kAddress);
  DestroyAll(guard, context, core.srqs, Kind::kSrq);
  DestroyAll(guard, context, core.cqs, Kind::kCq);
  DestroyAll(guard, context, core.keys, Kind::kWindow);
  DestroyAll(guard, context, core.keys, Kind::kRegion);
  DestroyAll(guard, context, core.pds, Kind::kPd);
}

extern "C" {

int ibv_dealloc_pd(ibv_pd* raw) { return DestroyByHandle(raw); }
int ibv_dereg_mr(ibv_mr* raw) { return DestroyByHandle(raw); }
int ibv_destroy_cq(ibv_cq* raw) { return DestroyByHandle(raw); }
int ibv_destroy_qp(ibv_qp* raw) { return DestroyByHandle(raw); }
int ibv_destroy_srq(ibv_srq* raw) { return DestroyByHandle(raw); }
int ibv_destroy_ah(ibv_ah* raw) { return DestroyByHandle(raw); }

}  // extern "C"
}  // namespace simverbs::preload
