// A small ping client and server, written straight on the interface, that are right unless they
// are given one of these bugs.
#pragma once

#include "simverbs/sim/search.h"
#include "simverbs/testing/endpoint.h"
#include "wire.h"

namespace simverbs::sim {

enum class Bug {
  kNone,
  kReceiveRepostedLate,  // The server reposts only once its go-ahead has completed.
  kLengthUnchecked,      // The server READs whatever length is advertised.
  kDisconnectIsSuccess,  // The client.
  kNoDeadline,           // The server.
  kBufferReusedEarly,    // The server reuses its buffer a fixed time after posting the WRITE.
  kEstablishedAssumed,   // The server drops what it receives before ESTABLISHED.
  kSpinsOnError,         // The server.
};

class FlawedPeer final : public Task {
 public:
  static constexpr uint32_t kSize = 64;
  static constexpr uint64_t kPings = 2;

  FlawedPeer(Backend& host, bool client, const SocketAddress& address, Bug bug)
      : host_(host), client_(client), bug_(bug) {
    Guard([&] {
      if (client) {
        connection_ = testing::Must(host.Resolve(address, std::nullopt, kTimeout));
      } else {
        listener_ = testing::Must(host.Listen(address, 1));
      }
    });
  }

  Progress Poll(Time now) override {
    Guard([&] { Work(now); });
    if (failed_ && !client_ && bug_ == Bug::kSpinsOnError) return {.progressed = true};
    if (now >= deadline_ && !finished_ && (client_ || bug_ != Bug::kNoDeadline)) failed_ = true;
    if (!failed_ && !finished_)
      return {.deadline =
                  !client_ && bug_ == Bug::kNoDeadline ? kNever : std::min(deadline_, reuse_at_)};
    if (connection_) connection_->Disconnect().IgnoreError();
    return {.done = true};
  }

  bool ok() const { return finished_ && !failed_; }
  uint64_t pings() const { return steps_ / 2; }

 private:
  enum Id : uint64_t { kMessage, kTransfer, kGoAhead };
  static constexpr Duration kTimeout = std::chrono::seconds(10);
  static constexpr uint64_t kData = 1024;

  template <typename Step>
  void Guard(Step step) {
    try {
      step();
    } catch (const std::runtime_error&) {
      failed_ = true;
    }
  }

  static void Require(bool condition) {
    if (!condition) throw std::runtime_error("failed");
  }

  void Repost() { Require(end_->Receive(end_->At(0, protocol::kMessageBytes), kMessage) == 0); }

  void SetUp() {
    Require(connection_->device() != nullptr);
    testing::Must(connection_->SetAckTimeout(14));
    end_.emplace(
        host_, testing::Endpoint::Options{.bytes = kData + kSize, .connection = connection_.get()});
    Repost();
    // Like kernel krping, neither end asks for RNR retries.
    testing::Must(client_ ? connection_->Connect({.rnr_retries = 0})
                          : connection_->Accept({.rnr_retries = 0}));
  }

  void Send(const protocol::Message& message) {
    std::array<std::byte, protocol::kMessageBytes> bytes{};
    Encode(message, bytes.data());
    Require(end_->Send({.id = kGoAhead,
                        .flags = SendFlags::kInline | SendFlags::kSignaled,
                        .inline_data = bytes}) == 0);
  }

  void Advertise() { Send({end_->region->iova() + kData, end_->region->rkey(), kSize}); }

  void OnServerMessage() {
    const protocol::Message message = protocol::Decode(end_->memory.data());
    Require(bug_ == Bug::kLengthUnchecked || message.length <= kSize);
    const bool reading = steps_ % 2 == 0;
    if (bug_ != Bug::kReceiveRepostedLate) Repost();
    Require(end_->Send({.id = kTransfer,
                        .opcode = reading ? Opcode::kRead : Opcode::kWrite,
                        .remote_address = message.address,
                        .rkey = message.rkey},
                       end_->At(kData, message.length)) == 0);
    if (bug_ == Bug::kBufferReusedEarly && !reading)
      reuse_at_ = host_.Now() + std::chrono::microseconds(2);
  }

  void OnCompletion(const Completion& completion) {
    Require(completion.ok());
    if (client_) {
      if (completion.id != kMessage) return;
      Repost();
      finished_ = ++steps_ == 2 * kPings;
      if (!finished_) Advertise();
    } else if (completion.id == kMessage) {
      if (established_ || bug_ != Bug::kEstablishedAssumed) OnServerMessage();
    } else if (completion.id == kGoAhead) {
      if (bug_ == Bug::kReceiveRepostedLate) Repost();
    } else {
      ++steps_;
      Send({});
    }
  }

  void OnEvent(CmEventType type) {
    if (type == CmEventType::kAddressResolved)
      return testing::Must(connection_->ResolveRoute(kTimeout));
    if (type == CmEventType::kRouteResolved) return SetUp();
    if (type == CmEventType::kEstablished) {
      established_ = true;
      if (client_) Advertise();
      return;
    }
    Require(type == CmEventType::kDisconnected && (!client_ || bug_ == Bug::kDisconnectIsSuccess));
    finished_ = true;
  }

  void Work(Time now) {
    if (failed_) return;
    if (auto request = listener_ && !connection_ ? listener_->TakeRequest() : std::nullopt) {
      connection_ = std::move(request->connection);
      deadline_ = now + kTimeout;
      SetUp();
    }
    while (connection_ && !finished_ && connection_->has_event())
      OnEvent(connection_->PollEvent()->type);
    if (!end_) return;
    if (now >= reuse_at_) {
      end_->memory[kData] ^= std::byte{1};
      reuse_at_ = kNever;
    }
    testing::Must(end_->cq->Arm(Notify::kAny));
    for (Completion completion; !finished_ && end_->cq->Poll({&completion, 1}) == 1;
         deadline_ = now + kTimeout)
      OnCompletion(completion);
  }

  Backend& host_;
  const bool client_;
  const Bug bug_;
  std::unique_ptr<Listener> listener_;
  std::unique_ptr<Connection> connection_;
  std::optional<testing::Endpoint> end_;
  Time deadline_ = kTimeout;
  Time reuse_at_ = kNever;
  uint64_t steps_ = 0;
  bool established_ = false;
  bool finished_ = false;
  bool failed_ = false;
};

inline Scenario FlawedScenario(Bug bug) {
  return [bug](World& world, uint64_t /*variant*/) {
    Backend& server_host = world.AddHost("server");
    Backend& client_host = world.AddHost("client");
    FlawedPeer server(server_host, false, world.AddressOf(server_host, 1), bug);
    FlawedPeer client(client_host, true, world.AddressOf(server_host, 1), bug);
    world.Spawn(server_host, server);
    world.Spawn(client_host, client);
    world.Run();
    return ScenarioResult{.ok = client.ok(),
                          .wrong = client.ok() && client.pings() != FlawedPeer::kPings
                                       ? "ok with pings missing"
                                       : ""};
  };
}

}  // namespace simverbs::sim
