// GoogleMock matchers for requests, completions and statuses, and printers for their failures.
#pragma once

#include <gmock/gmock.h>

#include <ostream>

#include "simverbs/attributes.h"
#include "simverbs/errors.h"
#include "simverbs/events.h"
#include "simverbs/work.h"

namespace simverbs {

void PrintTo(CompletionStatus status, std::ostream* out);
void PrintTo(Opcode opcode, std::ostream* out);
void PrintTo(CompletionOpcode opcode, std::ostream* out);
void PrintTo(QpState state, std::ostream* out);
void PrintTo(AsyncEvent event, std::ostream* out);
void PrintTo(CmEventType type, std::ostream* out);
void PrintTo(const Completion& completion, std::ostream* out);
void PrintTo(const SendRequest& request, std::ostream* out);

namespace testing {

// The bytes that a request sends or fetches.
uint64_t LengthOf(const SendRequest& request);

inline const absl::Status& StatusOf(const absl::Status& status) { return status; }
template <typename T>
const absl::Status& StatusOf(const absl::StatusOr<T>& result) {
  return result.status();
}

// For a Status or a StatusOr.
MATCHER(IsOk, "") { return (*result_listener << StatusOf(arg), StatusOf(arg).ok()); }
MATCHER_P(FailsWithErrno, error, "") {
  return (*result_listener << StatusOf(arg), ErrnoOf(StatusOf(arg)) == error);
}

// For a SendRequest.
MATCHER_P2(IsRequest, opcode, length, "") {
  return arg.opcode == opcode && LengthOf(arg) == static_cast<uint64_t>(length);
}
MATCHER_P2(Targets, address, rkey, "") {
  return arg.remote_address == static_cast<uint64_t>(address) &&
         arg.rkey == static_cast<uint32_t>(rkey);
}

// For a Completion. Only on a real adapter can the length of a SEND or a WRITE not be checked.
MATCHER_P2(Succeeded, opcode, length, "") {
  const uint32_t actual = arg.posted_length.value_or(arg.length);
  return arg.ok() && arg.opcode == opcode &&
         (actual == kUnknownLength || actual == static_cast<uint32_t>(length));
}
MATCHER_P(FailedWith, status, "") { return arg.status == status; }

}  // namespace testing
}  // namespace simverbs
