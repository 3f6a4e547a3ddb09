#include "backend_sim/observe/timeline.h"

#include <algorithm>

#include "backend_sim/core/format.h"
#include "backend_sim/core/objects.h"
#include "backend_sim/observe/trace.h"

namespace simverbs::sim {

void Timeline::Add(Step step) {
  if (marked_ && ++since_mark_ > kMaxSteps / 2 && steps_.size() == kMaxSteps) {
    ++omitted_after_;
    return;
  }
  if (steps_.size() == kMaxSteps) {
    steps_.pop_front();
    ++omitted_before_;
  }
  steps_.push_back(std::move(step));
}

void Timeline::Mark(Time now, uint32_t host, const std::string& label) {
  if (marked_) return;
  Add({Step::kMark, now, host, label, label});
  marked_ = true;
}

void Timeline::Observe(const Record& record) {
  if (record.silent) return;
  Step step{Step::kEvent, record.time, record.host->index, std::string(record.text),
            Describe(record)};
  const std::string operation(record.receive ? "RECV" : Name(record.opcode));
  if (record.kind == Record::kPosted) {
    step.kind = Step::kRequest;
    step.label = "post " + operation + Format(" %u B", record.length);
  } else if (record.kind == Record::kRetired) {
    step.kind = record.completion->ok() ? Step::kCompletion : Step::kError;
    step.label =
        operation +
        (record.completion->ok() ? " done" : " " + std::string(Name(record.completion->status)));
  } else if (record.kind == Record::kFault) {
    step.kind = Step::kFault;
    if (faults_.size() < kMaxFaults && std::ranges::count(faults_, step.label, &Step::label) == 0)
      faults_.push_back(step);
  } else if (const Packet* packet = record.packet) {
    step.kind = record.kind == Record::kPacketSent ? Step::kPacket : Step::kLostPacket;
    step.label = ShortName(*packet) + (packet->is_cm() ? "" : Format(" psn %u", packet->psn));
    // A packet that was drawn as it left becomes a lost one in place.
    const auto sent = std::find_if(steps_.rbegin(), steps_.rend(), [&](const Step& old) {
      return old.kind == Step::kPacket && old.host == step.host && old.label == step.label;
    });
    if (step.kind == Step::kLostPacket && sent != steps_.rend() &&
        record.text != "the sender is down") {
      sent->kind = Step::kLostPacket;
      sent->detail = step.detail;
      return;
    }
  }
  Add(std::move(step));
}

}  // namespace simverbs::sim
