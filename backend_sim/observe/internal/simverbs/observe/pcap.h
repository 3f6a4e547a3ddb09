// Writes each packet to a pcap file as it leaves its sender, lost ones too, in virtual time; again
// when a switch marks it; and each pause frame. Runs on the core's thread.
#pragma once

#include <ostream>
#include <vector>

#include "simverbs/core/hooks.h"

namespace simverbs::sim {

class PcapWriter final : public RecordObserver {
 public:
  // `out` must outlive the core's last event.
  explicit PcapWriter(std::ostream& out);

  uint32_t interests() const override {
    return kMaskOf<record::PacketSent, record::PacketMarked, record::PauseFrameSent>;
  }
  void Observe(const Record& record) override;

 private:
  std::ostream& out_;
  std::vector<uint8_t> frame_;
};

}  // namespace simverbs::sim
