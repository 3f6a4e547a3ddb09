// The adapters' part in a schedule. It stands between the core and the fault rules, counts each
// adapter's points, and makes late what a switch names.
#pragma once

#include <array>
#include <list>
#include <memory>
#include <vector>

#include "deterministic/switch_story.h"
#include "kernel.h"
#include "simverbs/scheduler/switch_keeper.h"

namespace simverbs::server {

class LateAdapters final : public sim::Injector {
 public:
  // All three must outlive it.
  LateAdapters(Kernel& kernel, scheduler::SwitchKeeper& keeper, SwitchStory& story);
  LateAdapters(const LateAdapters&) = delete;
  LateAdapters& operator=(const LateAdapters&) = delete;
  ~LateAdapters() override;

  int OnCall(sim::DeviceIndex device, sim::Call call) override;
  std::unique_ptr<sim::Tamper> OnRequest(sim::DeviceIndex device, uint32_t qp_num,
                                         sim::Trigger kind, uint32_t length) override;
  sim::Verdict OnPacket(const sim::Packet& packet) override;
  sim::Verdict OnHop(const sim::Packet& packet, sim::Part from,
                     std::optional<sim::Part> link) override;

  // Tells the keeper how many points there have been.
  void NoteCounts() const;

 private:
  struct LateEvent {
    void Raise();

    Kernel* kernel = nullptr;
    sim::CqHandle cq{};
    sim::Timer timer{};
  };

  // Counts the point, and gives the wait that the schedule has there; mostly none.
  Duration Pass(sim::DeviceIndex device, scheduler::Point point, uint32_t qp_num = 0);
  void StallAt(sim::DeviceIndex device, scheduler::Point point, uint32_t qp_num);
  bool PutsOffEvent(sim::DeviceIndex device, sim::CqHandle cq);

  Kernel& kernel_;
  sim::Core& core_;
  scheduler::SwitchKeeper& keeper_;
  SwitchStory& story_;
  std::vector<std::array<uint64_t, scheduler::kPoints>> passed_;  // By device.
  std::list<LateEvent> events_;                                   // One for each such switch.
};

}  // namespace simverbs::server
