// The part of a run that is worth drawing, in bounded memory: the events around a mark, or the
// last ones if none is set. Runs on the core's thread.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "backend_sim/core/hooks.h"

namespace simverbs::sim {

class Timeline final : public Observer {
 public:
  static constexpr size_t kMaxSteps = 120;
  static constexpr size_t kMaxFaults = 20;

  struct Step {
    enum Kind { kRequest, kCompletion, kError, kPacket, kLostPacket, kEvent, kFault, kMark };

    Kind kind = kRequest;
    Time time{};
    uint32_t host = 0;
    std::string label{};
    std::string detail{};
  };

  // Centres the timeline on now. Only the first call counts.
  void Mark(Time now, uint32_t host, const std::string& label);

  const std::deque<Step>& steps() const { return steps_; }
  uint64_t omitted_before() const { return omitted_before_; }
  uint64_t omitted_after() const { return omitted_after_; }
  // The first time that each rule fired, which may lie outside the steps.
  const std::vector<Step>& faults() const { return faults_; }

  uint32_t interests() const override {
    return MaskOf(Record::kPosted, Record::kRetired, Record::kPacketSent, Record::kPacketLost,
                  Record::kEvent, Record::kFault);
  }
  void Observe(const Record& record) override;

 private:
  void Add(Step step);

  std::deque<Step> steps_;
  std::vector<Step> faults_;
  bool marked_ = false;
  size_t since_mark_ = 0;
  uint64_t omitted_before_ = 0;
  uint64_t omitted_after_ = 0;
};

}  // namespace simverbs::sim
