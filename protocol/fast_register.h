// fr. The client binds and invalidates a type 2 window at random sizes, with tx_depth / 2 rounds
// in flight, and sends nothing. Its session then disconnects and drains the queue pair.
#pragma once

#include "batches.h"
#include "machine.h"
#include "prober.h"

namespace simverbs::protocol {

class FastRegister final : public Machine {
 public:
  explicit FastRegister(const MachineContext& context)
      : Machine(context), batches_(std::max(context.config.tx_depth / 2, 1U)) {}

 private:
  void Advance(Time now) override;
  void OnMessage(const Message& /*message*/, const Completion& /*completion*/,
                 Time /*now*/) override {
    EndUnexpectedMessage();
  }
  void OnSendCompleted(const Tag& tag, Time now) override;
  std::string_view Awaited() const override { return "a bind and invalidate to complete"; }
  bool AwaitsPeer() const override { return false; }

  Batches batches_;
  uint64_t random_ = 1;
};

// What a ping server does for an fr client: watch that its host lives until it leaves.
class FastRegisterPeer final : public Machine {
 public:
  explicit FastRegisterPeer(const MachineContext& context) : Machine(context) {}

 private:
  void Advance(Time now) override;
  void OnMessage(const Message& /*message*/, const Completion& /*completion*/,
                 Time /*now*/) override {
    EndUnexpectedMessage();
  }
  void OnSendCompleted(const Tag& tag, Time /*now*/) override { prober_.OnCompleted(tag); }
  std::string_view Awaited() const override { return "a sign of life from the fr client"; }
  std::optional<Ending> EndingIfPeerLeaves() const override {
    return Ending{.message = "the fr client left"};
  }

  Prober prober_;
};

}  // namespace simverbs::protocol
