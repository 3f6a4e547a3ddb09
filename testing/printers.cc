#include "simverbs/testing/matchers.h"

namespace simverbs {

void PrintTo(CompletionStatus status, std::ostream* out) { *out << Name(status); }
void PrintTo(Opcode opcode, std::ostream* out) { *out << Name(opcode); }

void PrintTo(CompletionOpcode opcode, std::ostream* out) {
  switch (opcode) {
    case CompletionOpcode::kSend: *out << "SEND"; return;
    case CompletionOpcode::kWrite: *out << "RDMA_WRITE"; return;
    case CompletionOpcode::kRead: *out << "RDMA_READ"; return;
    case CompletionOpcode::kCompareSwap: *out << "COMP_SWAP"; return;
    case CompletionOpcode::kFetchAdd: *out << "FETCH_ADD"; return;
    case CompletionOpcode::kBindWindow: *out << "BIND_MW"; return;
    case CompletionOpcode::kLocalInvalidate: *out << "LOCAL_INV"; return;
    case CompletionOpcode::kReceive: *out << "RECV"; return;
    case CompletionOpcode::kReceiveWriteWithImmediate: *out << "RECV_RDMA_WITH_IMM"; return;
  }
  *out << "opcode " << static_cast<uint32_t>(opcode);
}

void PrintTo(QpState state, std::ostream* out) { *out << Name(state); }
void PrintTo(AsyncEvent event, std::ostream* out) { *out << Name(event); }
void PrintTo(CmEventType type, std::ostream* out) { *out << Name(type); }

void PrintTo(const Completion& completion, std::ostream* out) {
  *out << "completion " << completion.id << ": " << Name(completion.status);
  if (!completion.ok()) return;
  *out << ", ";
  PrintTo(completion.opcode, out);
  if (HasLength(completion.opcode)) *out << ", " << completion.length << " bytes";
}

void PrintTo(const SendRequest& request, std::ostream* out) {
  *out << Name(request.opcode) << " of " << testing::LengthOf(request) << " bytes, remote address "
       << request.remote_address << ", rkey " << request.rkey;
}

uint64_t testing::LengthOf(const SendRequest& request) {
  if (Has(request.flags, SendFlags::kInline)) return request.inline_data.size();
  uint64_t length = 0;
  for (const Sge& sge : request.sges) length += sge.length;
  return length;
}

}  // namespace simverbs
