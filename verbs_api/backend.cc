// What a backend lacks unless it says otherwise.
#include "simverbs/backend.h"

#include <cerrno>
#include <memory>
#include <optional>
#include <vector>

#include "simverbs/errors.h"

namespace simverbs {

absl::Status Connection::JoinMulticast(const SocketAddress& /*group*/) {
  return ErrnoStatus(EOPNOTSUPP, "join_multicast");
}

absl::Status Connection::LeaveMulticast(const SocketAddress& /*group*/) {
  return ErrnoStatus(EOPNOTSUPP, "leave_multicast");
}

absl::StatusOr<std::vector<Gpu*>> Backend::Gpus(GpuKind /*kind*/) {
  return ErrnoStatus(EOPNOTSUPP, "that kind of GPU");
}

absl::StatusOr<std::unique_ptr<Listener>> Backend::ListenForDatagrams(
    const SocketAddress& /*address*/, int /*backlog*/) {
  return ErrnoStatus(EOPNOTSUPP, "the UDP port space");
}

absl::StatusOr<std::unique_ptr<Connection>> Backend::ResolveForDatagrams(
    const SocketAddress& /*peer*/, const std::optional<SocketAddress>& /*source*/,
    Duration /*timeout*/) {
  return ErrnoStatus(EOPNOTSUPP, "the UDP port space");
}

}  // namespace simverbs
