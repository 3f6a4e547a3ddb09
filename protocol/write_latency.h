// wlat. The ends take turns to WRITE, the client first. The last byte carries the round's number,
// and each end spins on that byte of its own sink.
//
//   state     event                               action                     next
//   MyTurn    the source is free                  WRITE                      Watching
//   Watching  the last byte shows this round      validate; client: count    MyTurn
//
// The server starts in Watching, and counts a round as it answers. Few devices promise to place a
// WRITE's bytes in order; on the others, validation gives the rest a moment to land.
#pragma once

#include "test_machine.h"

namespace simverbs::protocol {

class WriteLatency final : public TestMachine {
 public:
  explicit WriteLatency(const MachineContext& context)
      : TestMachine(context, Access::kRemoteWrite),
        in_order_(context.writes_land_in_order),
        my_turn_(is_client()) {}

 private:
  bool RunRounds(Time now) override;
  void OnRoundCompleted(const Tag& tag, Time now) override;

  // From 1 to 250, so never the byte of a spoilt sink.
  std::byte Marker() { return static_cast<std::byte>(report().pings % 250 + 1); }
  bool PeerHasWritten(Time now);
  void Write(Time now);

  const bool in_order_;
  bool my_turn_;
  bool source_in_use_ = false;
  Time round_started_ = kNever;
  Time marker_seen_ = kNever;
};

}  // namespace simverbs::protocol
