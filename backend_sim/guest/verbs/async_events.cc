// Asynchronous events.
#include <cerrno>
#include <utility>

#include "verbs/entry_points.h"

namespace simverbs::preload {
namespace {

// The union's pointers are alike, and each proxy's struct starts with the plain one.
const void* SubjectOf(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR:
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED:
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
    case IBV_EVENT_COMM_EST:
    case IBV_EVENT_SQ_DRAINED:
    case IBV_EVENT_QP_LAST_WQE_REACHED: return event.element.qp;
    default: return nullptr;
  }
}

int TakeAsyncEvent(Session& session, ibv_context* raw, ibv_async_event& out) {
  Context* context = FindContext(session, raw);
  if (context == nullptr) return EBADF;
  auto taken = session.AskQuietly(channel::TakeAsyncEvent{context->handle});
  // A fabric that has gone is a device that has died. The kernel says so once, and then gives EIO.
  if (taken.error == ENODEV) {
    if (std::exchange(context->told_of_death, true)) return EIO;
    taken = {0, {AsyncEvent::kDeviceFatal}};
  }
  if (taken.error != 0) return taken.error;

  out = {};
  out.event_type = static_cast<ibv_event_type>(taken.value.event);
  if (taken.value.cookie == 0) {
    out.element.port_num = taken.value.event == AsyncEvent::kDeviceFatal ? 0 : 1;
    return 0;
  }
  out.element.qp = reinterpret_cast<ibv_qp*>(taken.value.cookie);
  Proxy* subject = ProxyAt(out.element.qp);
  // The object is that of another process which shares the context.
  if (subject == nullptr) return EAGAIN;
  ++subject->unacknowledged;
  return 0;
}

}  // namespace

extern "C" {

int ibv_get_async_event(ibv_context* raw, ibv_async_event* out) {
  return MinusOne(TakeEvent(raw->async_fd,
                            [&](Session& session) { return TakeAsyncEvent(session, raw, *out); }));
}

void ibv_ack_async_event(ibv_async_event* event) {
  Session session;
  if (Proxy* subject = ProxyAt(SubjectOf(*event)))
    Acknowledge(session, *subject, 1, "asynchronous events");
}

}  // extern "C"

}  // namespace simverbs::preload
