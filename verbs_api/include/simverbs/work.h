// Work requests and their completions. Plain values; enumerators have libibverbs' numbers.
// A request and the spans in it need to live only until the post returns. The memory that its
// SGEs name belongs to the device until the request completes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "simverbs/flags.h"

namespace simverbs {

// A piece of a region. Build it with Region::Slice: `address` is an iova, not a pointer.
struct Sge {
  uint64_t address = 0;
  uint32_t length = 0;
  uint32_t lkey = 0;
};

// How a request names an object; each comes from the object's ref(), and dies with it.
enum class RegionRef : uint64_t {};
enum class WindowRef : uint64_t {};
enum class AddressRef : uint64_t {};

enum class Opcode : uint32_t {
  kWrite = 0,
  kWriteWithImmediate = 1,
  kSend = 2,
  kSendWithImmediate = 3,
  kRead = 4,
  kCompareSwap = 5,
  kFetchAdd = 6,
  kLocalInvalidate = 7,
  kBindWindow = 8,
  kSendWithInvalidate = 9,
};

// What kBindWindow does. A length of 0 unbinds a type 1 window.
struct Binding {
  WindowRef window{};
  RegionRef region{};
  uint64_t address = 0;
  uint64_t length = 0;
  Access access = Access::kNone;
};

// Where a send on a UD queue pair goes.
struct Destination {
  AddressRef address{};
  uint32_t qp_num = 0;
  uint32_t qkey = 0;  // With the top bit set, the queue pair's own Q_Key is used.
};

struct SendRequest {
  uint64_t id = 0;
  Opcode opcode = Opcode::kSend;
  SendFlags flags = SendFlags::kSignaled;
  std::span<const Sge> sges{};
  std::span<const std::byte> inline_data{};
  uint64_t remote_address = 0;
  // The remote key of a READ, WRITE or atomic; the key to invalidate; or a window's new key.
  uint32_t rkey = 0;
  uint32_t immediate = 0;       // In host order.
  uint64_t compare_or_add = 0;  // In host order, as is the old value that an atomic returns.
  uint64_t swap = 0;
  const Binding* binding = nullptr;
  const Destination* destination = nullptr;
  uint32_t remote_srq = 0;  // For XRC, which only programs under simverbs-run can use.
};

struct ReceiveRequest {
  uint64_t id = 0;
  std::span<const Sge> sges{};
};

// A post can partly succeed: the first `posted` requests were taken, and the next was refused
// with the errno `error`.
struct [[nodiscard]] PostResult {
  size_t posted = 0;
  int error = 0;

  bool ok() const { return error == 0; }
};

enum class CompletionStatus : uint32_t {
  kSuccess = 0,
  kLocalLengthError = 1,
  kLocalQpOperationError = 2,
  kLocalEecOperationError = 3,
  kLocalProtectionError = 4,
  kFlushed = 5,
  kWindowBindError = 6,
  kBadResponse = 7,
  kLocalAccessError = 8,
  kRemoteInvalidRequest = 9,
  kRemoteAccessError = 10,
  kRemoteOperationError = 11,
  kRetryExceeded = 12,
  kRnrRetryExceeded = 13,
  kLocalRddViolation = 14,
  kRemoteInvalidRdRequest = 15,
  kRemoteAborted = 16,
  kInvalidEecNumber = 17,
  kInvalidEecState = 18,
  kFatalError = 19,
  kResponseTimeout = 20,
  kGeneralError = 21,
};

enum class CompletionOpcode : uint32_t {
  kSend = 0,
  kWrite = 1,
  kRead = 2,
  kCompareSwap = 3,
  kFetchAdd = 4,
  kBindWindow = 5,
  kLocalInvalidate = 6,
  kReceive = 128,
  kReceiveWriteWithImmediate = 129,
};

// Whether Completion::length means anything. For a SEND or a WRITE many adapters leave junk there.
constexpr bool HasLength(CompletionOpcode opcode) {
  return opcode != CompletionOpcode::kSend && opcode != CompletionOpcode::kWrite &&
         opcode != CompletionOpcode::kBindWindow && opcode != CompletionOpcode::kLocalInvalidate;
}

inline constexpr uint32_t kUnknownLength = UINT32_MAX;

// In a failed completion only `id`, `status`, `qp_num` and `vendor_error` mean anything.
struct Completion {
  uint64_t id = 0;
  CompletionStatus status = CompletionStatus::kSuccess;
  CompletionOpcode opcode = CompletionOpcode::kSend;
  uint32_t vendor_error = 0;
  uint32_t length = 0;
  uint32_t immediate = 0;         // With CompletionFlags::kImmediate; in host order.
  uint32_t invalidated_rkey = 0;  // With CompletionFlags::kInvalidated.
  uint32_t qp_num = 0;
  uint32_t source_qp = 0;  // UD only.
  CompletionFlags flags = CompletionFlags::kNone;
  uint16_t source_lid = 0;    // UD on InfiniBand only.
  uint8_t service_level = 0;  // UD only. On RoCE some devices put the packet's type here.
  // For tests. It is set where `length` may be junk: by the simulator to the length that was
  // posted, and by the real backend to kUnknownLength.
  std::optional<uint32_t> posted_length{};

  bool ok() const { return status == CompletionStatus::kSuccess; }
};

// Every UD receive starts with this much room for the global route header.
inline constexpr uint32_t kGrhBytes = 40;

// The queue pair number of a datagram to a multicast group.
inline constexpr uint32_t kMulticastQp = 0xffffff;

// The key for a window's next bind: only the low byte is the caller's to choose.
constexpr uint32_t NextKey(uint32_t rkey) { return (rkey & ~0xffU) | ((rkey + 1) & 0xffU); }

// libibverbs' names without their prefix: "SEND_WITH_INV", "RETRY_EXC_ERR".
std::string_view Name(Opcode opcode);
std::string_view Name(CompletionStatus status);

}  // namespace simverbs
