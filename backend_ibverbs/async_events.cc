#include "async_events.h"

#include <sys/eventfd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <vector>

namespace simverbs::ibverbs {
namespace {

struct Directory {
  std::mutex mutex;  // It guards each inbox's events too.
  std::vector<EventInbox*> inboxes;
  std::map<const void*, const EventRoute*> routes;
};

// It is never destroyed, since a backend in a static variable may outlive it otherwise.
Directory& TheDirectory() {
  static auto* const directory = new Directory;
  return *directory;
}

// The object that the event is about; null if it is about the device or a port.
const void* SubjectOf(const ibv_async_event& event) {
  switch (event.event_type) {
    case IBV_EVENT_CQ_ERR: return event.element.cq;
    case IBV_EVENT_SRQ_ERR:
    case IBV_EVENT_SRQ_LIMIT_REACHED: return event.element.srq;
    default: break;
  }
  if (event.event_type <= IBV_EVENT_PATH_MIG_ERR ||
      event.event_type == IBV_EVENT_QP_LAST_WQE_REACHED)
    return event.element.qp;
  return nullptr;
}

}  // namespace

EventInbox::EventInbox(const ibv_context* context, EventSource<AsyncEvent>& device, int wake_fd)
    : context_(context), device_(device), wake_fd_(wake_fd) {
  const std::scoped_lock lock(TheDirectory().mutex);
  is_first_ = std::ranges::count(TheDirectory().inboxes, context, &EventInbox::context_) == 0;
  TheDirectory().inboxes.push_back(this);
}

EventInbox::~EventInbox() {
  const std::scoped_lock lock(TheDirectory().mutex);
  std::erase(TheDirectory().inboxes, this);
}

void EventInbox::Add(EventSource<AsyncEvent>& source, AsyncEvent event) {
  if (events_.empty()) eventfd_write(wake_fd_, 1);
  events_.emplace_back(&source, event);
}

void EventInbox::Post(const ibv_context* context, const ibv_async_event& event) {
  Directory& directory = TheDirectory();
  const std::scoped_lock lock(directory.mutex);
  const auto type = static_cast<AsyncEvent>(event.event_type);
  if (const void* subject = SubjectOf(event)) {
    if (const auto route = directory.routes.find(subject); route != directory.routes.end())
      route->second->inbox_->Add(route->second->source_, type);
    return;
  }
  for (EventInbox* inbox : directory.inboxes) {
    if (inbox->context_ == context) inbox->Add(inbox->device_, type);
  }
}

// A waker only takes note, so it is safe to call under the lock.
void EventInbox::DeliverAll() {
  const std::scoped_lock lock(TheDirectory().mutex);
  for (const auto& [source, event] : events_) source->Deliver(event);
  events_.clear();
}

EventRoute::EventRoute(const void* object, EventSource<AsyncEvent>& source,
                       std::shared_ptr<EventInbox> inbox)
    : object_(object), source_(source), inbox_(std::move(inbox)) {
  if (inbox_ == nullptr) return;
  const std::scoped_lock lock(TheDirectory().mutex);
  TheDirectory().routes[object] = this;
}

EventRoute::~EventRoute() {
  if (inbox_ == nullptr) return;
  Directory& directory = TheDirectory();
  const std::scoped_lock lock(directory.mutex);
  // The object has been destroyed, so another thread's may have its address by now.
  if (const auto route = directory.routes.find(object_);
      route != directory.routes.end() && route->second == this)
    directory.routes.erase(route);
  std::erase_if(inbox_->events_, [&](const auto& event) { return event.first == &source_; });
}

}  // namespace simverbs::ibverbs
