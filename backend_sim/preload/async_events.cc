// Asynchronous events, from the core to a context's descriptor.
#include "backend_sim/preload/entry_points.h"

namespace simverbs::preload {
namespace {

// Most programs never read a port's events.
constexpr size_t kMaxUnreadPortEvents = 1024;

sim::Object* SubjectOf(Guard& guard, const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return guard->Find(event.element.cq);
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED: return guard->Find(event.element.srq);
    case IBV_EVENT_QP_LAST_WQE_REACHED: return guard->Find(event.element.qp);
    default:
      return event.event_type < IBV_EVENT_DEVICE_FATAL ? guard->Find(event.element.qp) : nullptr;
  }
}

}  // namespace

void Runtime::OnAsyncEvent(sim::Host& host, sim::Object* object, AsyncEvent event) {
  ibv_async_event raw{};
  raw.event_type = static_cast<ibv_event_type>(event);
  if (object != nullptr) {
    auto& subject = As<Proxy>(*object);
    // The union's pointers are alike, and each proxy's struct starts with the plain one.
    raw.element.qp = static_cast<ibv_qp*>(const_cast<void*>(subject.address));
    return subject.context->events.Push({raw, &subject});
  }
  raw.element.port_num = event == AsyncEvent::kDeviceFatal ? 0 : 1;
  for (Context* context : DeviceOf(host).contexts) {
    if (context->events.size() < kMaxUnreadPortEvents) context->events.Push({raw, nullptr});
  }
}

extern "C" {

int ibv_get_async_event(ibv_context* raw, ibv_async_event* out) {
  return ReadEvent<Context>(raw, [&](Guard& /*guard*/, const Context::Event& event) {
    *out = event.raw;
    if (event.subject != nullptr) ++event.subject->unacknowledged;
  });
}

void ibv_ack_async_event(ibv_async_event* event) {
  Guard guard;
  if (const sim::Object* subject = SubjectOf(guard, *event)) --As<Proxy>(*subject).unacknowledged;
}

}  // extern "C"
}  // namespace simverbs::preload
