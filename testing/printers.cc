#include "simverbs/testing/matchers.h"

namespace simverbs {

void PrintTo(CompletionStatus status, std::ostream* out) { *out << Name(status); }
void PrintTo(QpState state, std::ostream* out) { *out << Name(state); }
void PrintTo(AsyncEvent event, std::ostream* out) { *out << Name(event); }
void PrintTo(CmEventType type, std::ostream* out) { *out << Name(type); }

void PrintTo(const Completion& completion, std::ostream* out) {
  *out << "completion " << completion.id << ": " << Name(completion.status);
  if (!completion.ok()) return;
  *out << ", opcode " << static_cast<uint32_t>(completion.opcode);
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
