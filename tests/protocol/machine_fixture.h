// A state machine on a mock queue, with plain buffers and a clock that the test moves.
#pragma once

#include <gtest/gtest.h>

#include "machine.h"
#include "simverbs/testing/matchers.h"
#include "simverbs/testing/mock_work_queue.h"

namespace simverbs::protocol {

using namespace std::chrono_literals;
using ::testing::_;
using ::testing::AllOf;
using ::testing::DoAll;
using ::testing::Field;
using ::testing::HasSubstr;
using ::testing::InSequence;
using testing::IsRequest;
using ::testing::Return;
using testing::Targets;

MATCHER_P(Carries, message, "") {
  return arg.inline_data.size() == kMessageBytes && Decode(arg.inline_data.data()) == message;
}

class MachineTest : public ::testing::Test {
 protected:
  static constexpr Message kOwnSource = {0x1000, 0x11, 64};
  static constexpr Message kOwnSink = {0x2000, 0x22, 64};
  static constexpr Message kPeerBuffer = {0x9000, 0x99, 64};
  static constexpr uint32_t kWindowKey = 0x700;

  Buffers WithData() {
    return {{messages, 0x100, 1},
            {source, kOwnSource.address, 2, kOwnSource.address, kOwnSource.rkey},
            {sink, kOwnSink.address, 3, kOwnSink.address, kOwnSink.rkey}};
  }

  // Makes and starts the machine. Every later send must be expected; receives are taken.
  template <typename M>
  void Start(Role role, Mode mode = Mode::kPing, std::optional<WindowType> window = std::nullopt) {
    config.role = report.role = role;
    config.mode = report.mode = mode;
    report.size = role == Role::kClient ? 64 : 0;
    report.connected = role == Role::kClient;
    EXPECT_CALL(queue, Receive).WillRepeatedly([this](const ReceiveRequest& request) {
      receives.push_back(request.id);
      return 0;
    });
    ON_CALL(queue, Send).WillByDefault([this](const SendRequest& request) {
      last_send = request.id;
      return 0;
    });
    MachineContext context{
        config,
        queue,
        report,
        latencies,
        observer,
        {.send_depth = Link::kControlDepth + config.tx_depth, .inline_bytes = 16},
        role == Role::kClient ? WithData() : Buffers{.messages = WithData().messages}};
    if (window) context.window = WindowHandle{.type = *window, .key = kWindowKey};
    context.max_size = config.max_size;
    context.writes_land_in_order = writes_land_in_order;
    context.hello = {mode, config.duplex, config.validate, config.count};
    machine = std::make_unique<M>(context);
    machine->PostReceives();
    machine->Start(now);
  }

  Progress Poll() {
    if (machine->wanted_size() != 0) machine->OnBuffers(WithData());
    return machine->Poll(now);
  }

  // Completes the oldest receive with `message`, and polls.
  Progress Deliver(const Message& message = {}, Completion completion = {.length = kMessageBytes}) {
    completion.id = receives.front();
    receives.erase(receives.begin());
    Encode(message, &messages[size_t{Tag::From(completion.id).sequence} * Link::kReceiveBytes]);
    machine->OnCompletion(completion, now);
    return Poll();
  }

  // Completes the last send, and polls.
  Progress Complete(CompletionStatus status = CompletionStatus::kSuccess) {
    machine->OnCompletion({.id = last_send,
                           .status = status,
                           .opcode = static_cast<CompletionOpcode>(77),
                           .vendor_error = 0x81,
                           .length = 12345},
                          now);
    return Poll();
  }

  Outcome outcome() const { return report.ending.outcome; }

  Config config{.tx_depth = 4};
  ::testing::StrictMock<testing::MockWorkQueue> queue;
  Report report;
  Latencies latencies;
  EngineObserver observer;
  std::vector<std::byte> messages = std::vector<std::byte>(Link::kMessageAreaBytes);
  std::vector<std::byte> source = std::vector<std::byte>(64);
  std::vector<std::byte> sink = std::vector<std::byte>(64);
  std::vector<uint64_t> receives;
  uint64_t last_send = 0;
  bool writes_land_in_order = true;
  Time now{};
  std::unique_ptr<Machine> machine;
};

}  // namespace simverbs::protocol
