// librdmacm gives all the backends of a process one context for each device, and so one stream of
// asynchronous events. Whichever backend reads an event posts it to the inbox of the one that it
// concerns, which delivers it on its own thread. All calls here are safe on any thread.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <memory>
#include <utility>

#include "simverbs/event_source.h"
#include "simverbs/events.h"

namespace simverbs::ibverbs {

// One backend's events from one device.
class EventInbox {
 public:
  // `device` gets the events of the context and its ports. The eventfd `wake_fd` is signalled when
  // there is something to deliver.
  EventInbox(const ibv_context* context, EventSource<AsyncEvent>& device, int wake_fd);
  EventInbox(const EventInbox&) = delete;
  EventInbox& operator=(const EventInbox&) = delete;
  ~EventInbox();

  // Whether no other backend had the device open when this was made.
  bool is_first() const { return is_first_; }

  // Call it before the event is acknowledged, while its object cannot be destroyed.
  static void Post(const ibv_context* context, const ibv_async_event& event);
  // On the backend's thread.
  void DeliverAll();

 private:
  friend class EventRoute;

  void Add(EventSource<AsyncEvent>& source, AsyncEvent event);

  const ibv_context* const context_;
  EventSource<AsyncEvent>& device_;
  const int wake_fd_;
  bool is_first_ = false;
  std::deque<std::pair<EventSource<AsyncEvent>*, AsyncEvent>> events_;
};

// While it lives, the events of an ibv_cq, ibv_srq or ibv_qp go to `source`, through `inbox`.
class EventRoute {
 public:
  // With a null `inbox` they are dropped.
  EventRoute(const void* object, EventSource<AsyncEvent>& source,
             std::shared_ptr<EventInbox> inbox);
  EventRoute(const EventRoute&) = delete;
  EventRoute& operator=(const EventRoute&) = delete;
  ~EventRoute();

 private:
  friend class EventInbox;

  const void* const object_;
  EventSource<AsyncEvent>& source_;
  const std::shared_ptr<EventInbox> inbox_;
};

}  // namespace simverbs::ibverbs
