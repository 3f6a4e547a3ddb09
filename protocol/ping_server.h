// The server of the ping.
//
//   state           event            action                          next
//   AwaitingSource  advertisement    check the size, ask for memory  ReadDue
//   ReadDue         poll             READ the source                 Reading
//   Reading         READ completes                                   ReadAnswerDue
//   ReadAnswerDue   poll             send a go-ahead                 AwaitingSink
//   AwaitingSink    advertisement    check the size                  WriteDue
//   WriteDue        poll             WRITE the sink                  Writing
//   Writing         WRITE completes                                  WriteAnswerDue
//   WriteAnswerDue  poll             send a go-ahead, count the ping AwaitingSource
//
// The client may leave in AwaitingSource.
#pragma once

#include "machine.h"

namespace simverbs::protocol {

class PingServer final : public Machine {
 public:
  explicit PingServer(const MachineContext& context) : Machine(context) {}

 private:
  enum class State {
    kAwaitingSource,
    kReadDue,
    kReading,
    kReadAnswerDue,
    kAwaitingSink,
    kWriteDue,
    kWriting,
    kWriteAnswerDue
  };

  void Advance(Time now) override;
  void OnMessage(const Message& message, const Completion& completion, Time now) override;
  void OnSendCompleted(const Tag& tag, Time now) override;
  std::string_view Awaited() const override;
  std::optional<Ending> EndingIfPeerLeaves() const override;
  void Transfer(Opcode opcode);
  void SendGoAhead();

  State state_ = State::kAwaitingSource;
  Message advertised_;
  Time leave_at_ = kNever;
};

}  // namespace simverbs::protocol
