// The client of the ping.
//
//   state          event     action                                 next
//   SourceDue      poll      end the run; or advertise the source
//                            and spoil the sink                     AwaitingRead
//   AwaitingRead   go-ahead                                         SinkDue
//   SinkDue        poll      advertise the sink                     AwaitingWrite
//   AwaitingWrite  go-ahead  validate, fill the next ping           SourceDue
//
// Its SENDs are mostly unsignalled, and no step waits for one to complete.
#pragma once

#include "machine.h"

namespace simverbs::protocol {

class PingClient final : public Machine {
 public:
  explicit PingClient(const MachineContext& context);

 private:
  enum class State { kSourceDue, kAwaitingRead, kSinkDue, kAwaitingWrite };

  void Advance(Time now) override;
  void OnMessage(const Message& message, const Completion& completion, Time now) override;
  std::string_view Awaited() const override;
  bool CheckInvalidation(const Completion& completion);
  void Fill();

  State state_ = State::kSourceDue;
  Time ping_started_{};
};

}  // namespace simverbs::protocol
