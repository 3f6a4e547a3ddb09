// bw. The client keeps tx_depth WRITEs in flight. In duplex the server does too, for as many as
// the client's count, or until the client's farewell where that comes short of it.
#pragma once

#include "batches.h"
#include "test_machine.h"

namespace simverbs::protocol {

class Bandwidth final : public TestMachine {
 public:
  explicit Bandwidth(const MachineContext& context);

 private:
  bool RunRounds(Time now) override;
  void OnRoundCompleted(const Tag& tag, Time now) override;
  std::optional<Ending> CheckAtEnd() override;
  uint64_t WritesToBegin(Time now);

  Batches batches_;
};

}  // namespace simverbs::protocol
