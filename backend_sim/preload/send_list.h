// Send requests in the core's form, copied from a program's structs. A list is built by one
// thread, and needs no lock.
#pragma once

#include <infiniband/verbs.h>

#include <deque>
#include <span>
#include <vector>

#include "simverbs/work.h"

namespace simverbs::preload {

class SendList {
 public:
  // More than any queue holds, so that a list which loops ends in ENOMEM.
  static constexpr size_t kMaxRequests = 1 << 16;

  void Clear();
  size_t size() const { return requests_.size(); }

  // Starts a request. The calls after it fill that one in; without one they do nothing.
  SendRequest& Add(uint64_t id, ibv_wr_opcode opcode, unsigned flags);
  void SetSges(const ibv_sge* sges, size_t count);
  void AppendInline(const void* data, size_t bytes);
  void SetBinding(const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info);
  void SetDestination(const ibv_ah* address, uint32_t qp_num, uint32_t qkey);

  // All of the above, for a queue pair that takes `max_sges`.
  void Add(const ibv_send_wr& wr, bool datagram, uint32_t max_sges);

  void SignalAll();
  std::span<const SendRequest> requests() const { return requests_; }

 private:
  // What a request points to.
  struct Parts {
    std::vector<Sge> sges;
    std::vector<std::byte> inline_data;
    Binding binding;
    Destination destination;
  };

  std::vector<SendRequest> requests_;
  std::deque<Parts> parts_;
};

}  // namespace simverbs::preload
