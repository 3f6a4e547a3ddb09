// A fixture for straight-line tests on any backend: a queue pair with its own protection domain,
// CQ and registered buffer. The test owns it, and destroys it before the backend. A failed set-up
// call throws, which GoogleTest reports as a failure.
#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <vector>

#include "simverbs/backend.h"

namespace simverbs::testing {

// The value of a call that the test counts on.
template <typename T>
T Must(absl::StatusOr<T> result) {
  if (!result.ok()) throw std::runtime_error(result.status().ToString());
  return *std::move(result);
}

inline void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

// Lets `backend` work until `ready` gives something, or for at most `patience`.
template <typename Ready>
auto Await(Backend& backend, Ready ready, Duration patience = std::chrono::seconds(10)) {
  const Time deadline = After(backend.Now(), patience);
  auto result = ready();
  for (Duration nap = std::chrono::microseconds(10); !result && backend.Now() < deadline;
       nap = std::min<Duration>(nap + nap / 4, std::chrono::milliseconds(10))) {
    backend.Wait(std::min(deadline, backend.Now() + nap));
    result = ready();
  }
  return result;
}

// The next completion of `cq`; nothing if none comes in time.
std::optional<Completion> AwaitCompletion(Backend& backend, CompletionQueue& cq,
                                          Duration patience = std::chrono::seconds(10));

class Endpoint {
 public:
  static constexpr Access kAllAccess = Access::kLocalWrite | kRemoteAccess | Access::kBindWindow;

  struct Options {
    QpType type = QpType::kReliable;
    QpCapacity capacity = {.send_sges = 4, .receive_sges = 4, .inline_bytes = 64};
    uint32_t cq_entries = 64;
    uint32_t srq_depth = 0;  // Above 0, receives go to a shared queue of that depth.
    size_t bytes = 16384;
    Connection* connection = nullptr;  // To have it make the queue pair, on its device.
  };

  // On the backend's first device, with the queue pair in RESET.
  Endpoint(Backend& host, const Options& options);
  explicit Endpoint(Backend& host) : Endpoint(host, Options{}) {}

  // What a peer needs to connect by hand, and to send datagrams here.
  QpEndpoint address() const { return address_; }
  Path PathTo(const Endpoint& peer) const;
  void ConnectTo(const Endpoint& peer, RcSettings settings = {});

  Sge At(uint64_t offset, uint32_t length) const { return region->Slice(offset, length); }
  // Each posts one request with one SGE, or none, and returns the errno.
  int Send(SendRequest request, const std::optional<Sge>& sge = std::nullopt);
  int Receive(const Sge& sge, uint64_t id = 0);

  // Throws if none comes.
  Completion Next();
  QpState state() { return *Must(qp->Query()).state; }

  Backend& backend;
  Device& device;
  uint8_t gid_index = 0;
  std::vector<std::byte> memory;
  std::unique_ptr<ProtectionDomain> pd;
  std::unique_ptr<CompletionQueue> cq;
  std::unique_ptr<Region> region;
  std::unique_ptr<SharedReceiveQueue> srq;
  std::unique_ptr<QueuePair> qp;

 private:
  QpEndpoint address_;
};

// Connects two endpoints by hand.
void Connect(Endpoint& a, Endpoint& b, const RcSettings& settings = {});

}  // namespace simverbs::testing
