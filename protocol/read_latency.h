// rlat. The client READs the server's buffer, one at a time; the server only lends it.
#pragma once

#include "test_machine.h"

namespace simverbs::protocol {

class ReadLatency final : public TestMachine {
 public:
  explicit ReadLatency(const MachineContext& context)
      : TestMachine(context,
                    context.config.role == Role::kServer ? Access::kRemoteRead : Access::kNone) {}

 private:
  bool RunRounds(Time now) override;
  void OnRoundCompleted(const Tag& tag, Time now) override;

  std::optional<Time> posted_at_;
};

}  // namespace simverbs::protocol
