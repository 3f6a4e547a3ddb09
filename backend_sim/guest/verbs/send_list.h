// Send requests for the server, copied from a program's structs. A list is built by one thread, and
// needs no Session.
#pragma once

#include <infiniband/verbs.h>

#include <cstdint>
#include <vector>

#include "simverbs/channel/verbs_calls.h"

namespace simverbs::preload {

// More than any queue holds, so that a chain which loops ends in ENOMEM.
inline constexpr size_t kMaxRequestsInAChain = 1 << 16;

// A list that is longer than any queue takes is not read: the server refuses it by its length.
std::vector<Sge> CopySges(const ibv_sge* sges, size_t count);

class SendList {
 public:
  std::vector<channel::SendWr>& requests() { return requests_; }
  // Such data is left out, and the list must not be posted.
  bool has_inline_from_gpu() const { return has_inline_from_gpu_; }
  void Clear() {
    requests_.clear();
    has_inline_from_gpu_ = false;
  }

  // Starts a request. The calls after it fill that one in; without one they do nothing.
  channel::SendWr& Add(uint64_t id, ibv_wr_opcode opcode, unsigned flags);
  void SetSges(const ibv_sge* sges, size_t count);
  void AppendInline(const void* data, size_t bytes);
  void SetBinding(const ibv_mw* window, uint32_t key, const ibv_mw_bind_info& info);
  void SetDestination(const ibv_ah* address, uint32_t qp_num, uint32_t qkey);
  void SetRemoteSrq(uint32_t number);

  // All of the above, for a queue pair that takes `max_sges`.
  void Add(const ibv_send_wr& wr, ibv_qp_type type, uint32_t max_sges);

 private:
  std::vector<channel::SendWr> requests_;
  bool has_inline_from_gpu_ = false;
};

}  // namespace simverbs::preload
