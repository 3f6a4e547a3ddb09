// The verbs for other processes, as the kernel's uverbs offers them: the core's calls, with event
// channels and the StatusPage around them. The Kernel owns it, and has set the core's caller.
#pragma once

#include <cstdint>
#include <map>
#include <type_traits>
#include <vector>

#include "client.h"
#include "mailbox.h"

namespace simverbs::server {

class Uverbs {
 public:
  Uverbs(sim::Core& core, wire::StatusPage& status_page) : core_(core), status_page_(status_page) {}
  Uverbs(const Uverbs&) = delete;
  Uverbs& operator=(const Uverbs&) = delete;
  ~Uverbs();

  // uverbs.cc: devices, memory and channels.
  AnswerTo<wire::ListDevices> Serve(Client& client, const wire::ListDevices& call);
  AnswerTo<wire::OpenDevice> Serve(Client& client, const wire::OpenDevice& call);
  AnswerTo<wire::QueryPort> Serve(Client& client, const wire::QueryPort& call);
  AnswerTo<wire::QueryGids> Serve(Client& client, const wire::QueryGids& call);
  AnswerTo<wire::ReadClock> Serve(Client& /*client*/, const wire::ReadClock& /*call*/) {
    return {0, core_.now()};
  }
  AnswerTo<wire::TakeAsyncEvent> Serve(Client& client, const wire::TakeAsyncEvent& call);
  AnswerTo<wire::AllocatePd> Serve(Client& client, const wire::AllocatePd& call);
  AnswerTo<wire::RegisterMr> Serve(Client& client, const wire::RegisterMr& call);
  AnswerTo<wire::ReregisterMr> Serve(Client& client, const wire::ReregisterMr& call);
  AnswerTo<wire::AllocateMw> Serve(Client& client, const wire::AllocateMw& call);
  AnswerTo<wire::OpenXrcd> Serve(Client& client, const wire::OpenXrcd& call);
  AnswerTo<wire::CreateAh> Serve(Client& client, const wire::CreateAh& call);
  AnswerTo<wire::CreateChannel> Serve(Client& client, const wire::CreateChannel& call);
  AnswerTo<wire::TakeCqEvent> Serve(Client& client, const wire::TakeCqEvent& call);
  wire::Answer<wire::Nothing> Serve(Client& client, const wire::Destroy<wire::ChannelId>& call);
  wire::Answer<wire::Nothing> Serve(Client& client, const wire::Destroy<sim::ContextHandle>& call);

  template <typename Handle>
  wire::Answer<wire::Nothing> Serve(Client& /*client*/, const wire::Destroy<Handle>& call) {
    const int error = core_.Destroy(call.handle);
    if constexpr (std::is_convertible_v<Handle, sim::AsyncSubject>) {
      if (error == 0) Forget(call.handle);
    }
    return {error};
  }

  // uverbs_queues.cc.
  AnswerTo<wire::CreateCq> Serve(Client& client, const wire::CreateCq& call);
  AnswerTo<wire::ResizeCq> Serve(Client& client, const wire::ResizeCq& call);
  AnswerTo<wire::ArmCq> Serve(Client& client, const wire::ArmCq& call);
  AnswerTo<wire::PollCq> Serve(Client& client, const wire::PollCq& call);
  AnswerTo<wire::CreateSrq> Serve(Client& client, const wire::CreateSrq& call);
  AnswerTo<wire::ModifySrq> Serve(Client& client, const wire::ModifySrq& call);
  AnswerTo<wire::CreateQp> Serve(Client& client, const wire::CreateQp& call);
  AnswerTo<wire::ModifyQp> Serve(Client& client, const wire::ModifyQp& call);
  AnswerTo<wire::QueryQp> Serve(Client& client, const wire::QueryQp& call);
  AnswerTo<wire::SetMulticast> Serve(Client& client, const wire::SetMulticast& call);
  AnswerTo<wire::PostSend> Serve(Client& client, const wire::PostSend& call);
  wire::Answer<PostResult> Serve(Client& client, const wire::PostReceive<sim::QpHandle>& call);
  wire::Answer<PostResult> Serve(Client& client, const wire::PostReceive<sim::SrqHandle>& call);

  void OnCompletion(sim::CqHandle cq, bool notify);
  void OnAsyncEvent(sim::DeviceIndex device, sim::AsyncSubject subject, AsyncEvent event);

  // Rings the doorbells that were held for the process. False if there was none.
  bool RingHeldDoorbells(sim::ProcessHandle process);
  // Wakes the pollers of the processes that have had completions since the last call.
  void WakePollers();

  void ReportLeaks(const Client& client);
  // Called once the core has closed the process.
  void OnExit(const Client& client);

  bool has_had_unreliable_qp() const { return has_had_unreliable_qp_; }
  // Whether some queue pair was connected to itself, and surely not on purpose.
  bool talks_to_itself() const { return talks_to_itself_; }

 private:
  struct ContextState {
    sim::DeviceIndex device = 0;
    sim::ProcessHandle owner{};
    Mailbox<wire::TakeAsyncEvent::Reply> events{};
  };

  struct Channel {
    sim::DeviceIndex device = 0;
    sim::ContextHandle context{};
    sim::ProcessHandle owner{};
    uint32_t cqs = 0;
    Mailbox<uint64_t> events{};
  };

  // A CQ, an SRQ or a QP.
  struct Subject {
    sim::ContextHandle context{};
    sim::ProcessHandle owner{};
    uint64_t cookie = 0;
    wire::ChannelId channel{};  // A CQ's.
    uint32_t arms = 0;          // A CQ's that were slow, and the naps of the one in progress.
    uint32_t naps = 0;
    uint64_t posts = 0;  // A QP's sends.
  };

  struct HeldDoorbell {
    void Ring();

    sim::Core* core = nullptr;
    std::vector<sim::QpHandle> qps;
    sim::Timer timer;
  };

  Channel* FindChannel(const Client& client, wire::ChannelId id);
  void Remember(const Client& client, sim::AsyncSubject subject, uint64_t cookie,
                wire::ChannelId channel = {});
  void Forget(sim::AsyncSubject subject);
  // Forgets all that the core has freed with a context or a process.
  void ForgetTheDead();
  bool ShouldDelayArm(sim::CqHandle cq);
  bool ShouldWatch(const wire::PostSend& call);
  void HoldDoorbell(const Client& client, sim::QpHandle qp);
  void CheckSelfConnection(sim::QpHandle qp);
  bool IsPaused(const sim::DeviceView* device) const {
    return device != nullptr && device->node->paused_until > core_.now();
  }

  sim::Core& core_;
  wire::StatusPage& status_page_;
  std::map<sim::ContextHandle, ContextState> contexts_;
  std::map<wire::ChannelId, Channel> channels_;
  std::map<sim::AsyncSubject, Subject> subjects_;
  std::map<sim::ProcessHandle, HeldDoorbell> held_doorbells_;
  std::vector<size_t> words_to_wake_;
  uint32_t last_channel_ = 0;
  bool has_had_unreliable_qp_ = false;
  bool talks_to_itself_ = false;
};

}  // namespace simverbs::server
