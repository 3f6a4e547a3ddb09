// The calls of librdmacm that block until the program has acknowledged the events that it has read.
// The server cannot see that wait, so it is told while a thread is in one of them.
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <atomic>
#include <string>

#include "verbs/call_site.h"
#include "verbs/session.h"

namespace simverbs::preload {
namespace {

// A plugin may have loaded librdmacm where RTLD_NEXT does not look. The handle keeps it loaded.
template <typename Function>
Function InLibrdmacm(std::atomic<Function>& cache, const char* name) {
  if (cache == nullptr) {
    void* function = dlsym(RTLD_NEXT, name);
    if (function == nullptr)
      function = dlsym(dlopen(LoadedLibrdmacm().c_str(), RTLD_LAZY | RTLD_NOLOAD), name);
    cache = reinterpret_cast<Function>(function);
  }
  return cache;
}

class AwaitingAcknowledgements {
 public:
  explicit AwaitingAcknowledgements(const std::string& call) {
    Session().NoteWait(call +
                       " waits for an event that was read and never acknowledged: call "
                       "rdma_ack_cm_event for every event, on error paths too");
  }
  AwaitingAcknowledgements(const AwaitingAcknowledgements&) = delete;
  AwaitingAcknowledgements& operator=(const AwaitingAcknowledgements&) = delete;
  ~AwaitingAcknowledgements() {
    const int error = errno;
    Session().NoteWait();
    errno = error;
  }
};

}  // namespace

#define SIMVERBS_AWAITS_ACKNOWLEDGEMENTS(name, ...)      \
  static std::atomic<decltype(&::name)> cache = nullptr; \
  const auto real = InLibrdmacm(cache, #name);           \
  const AwaitingAcknowledgements waiting(#name);         \
  return real(__VA_ARGS__)

extern "C" {

int rdma_destroy_id(rdma_cm_id* id) { SIMVERBS_AWAITS_ACKNOWLEDGEMENTS(rdma_destroy_id, id); }

void rdma_destroy_ep(rdma_cm_id* id) { SIMVERBS_AWAITS_ACKNOWLEDGEMENTS(rdma_destroy_ep, id); }

int rdma_migrate_id(rdma_cm_id* id, rdma_event_channel* channel) {
  SIMVERBS_AWAITS_ACKNOWLEDGEMENTS(rdma_migrate_id, id, channel);
}

int rdma_leave_multicast(rdma_cm_id* id, sockaddr* address) {
  SIMVERBS_AWAITS_ACKNOWLEDGEMENTS(rdma_leave_multicast, id, address);
}

}  // extern "C"
}  // namespace simverbs::preload
