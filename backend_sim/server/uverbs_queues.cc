// The calls on CQs, shared receive queues and queue pairs.
#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>
#include <span>
#include <vector>

#include "simverbs/core/random.h"
#include "uverbs.h"

namespace simverbs::server {
namespace {

// A send whose buffer is watched has its doorbell held, so that a program which reuses the buffer
// at once is caught. That is slow, and such a mistake is in every round of a loop, so only each
// queue pair's first sends are watched, and then one now and again.
constexpr uint64_t kFirstSendsWatched = 64;
constexpr uint64_t kSendsBetweenWatches = 256;
constexpr Duration kLongestHold = std::chrono::milliseconds(1);

SendRequest RequestFrom(const wire::SendWr& wr) {
  return {.id = wr.id,
          .opcode = wr.opcode,
          .flags = wr.flags,
          .sges = wr.sges,
          .inline_data = std::as_bytes(std::span(wr.inline_data)),
          .remote_address = wr.remote_address,
          .rkey = wr.rkey,
          .immediate = wr.immediate,
          .compare_or_add = wr.compare_or_add,
          .swap = wr.swap,
          .binding = wr.binding ? &*wr.binding : nullptr,
          .destination = wr.destination ? &*wr.destination : nullptr,
          .remote_srq = wr.remote_srq};
}

std::vector<ReceiveRequest> RequestsFrom(const std::vector<wire::ReceiveWr>& wrs) {
  std::vector<ReceiveRequest> requests;
  requests.reserve(wrs.size());
  for (const wire::ReceiveWr& wr : wrs) requests.push_back({wr.id, wr.sges});
  return requests;
}

}  // namespace

AnswerTo<wire::CreateCq> Uverbs::Serve(Client& client, const wire::CreateCq& call) {
  Channel* channel = FindChannel(client, call.channel);
  if (call.channel != wire::ChannelId{} && (channel == nullptr || channel->context != call.context))
    return {EINVAL};
  const sim::Made<sim::CqHandle> made =
      core_.CreateCq(call.context, call.entries, channel != nullptr);
  if (made.error != 0) return {made.error};
  if (channel != nullptr) ++channel->cqs;
  Remember(client, made.handle, call.cookie, call.channel);
  return {0, {made.handle, core_.View(made.handle)->entries}};
}

AnswerTo<wire::ResizeCq> Uverbs::Serve(Client& /*client*/, const wire::ResizeCq& call) {
  if (const int error = core_.ResizeCq(call.cq, call.entries)) return {error};
  return {0, core_.View(call.cq)->entries};
}

AnswerTo<wire::ArmCq> Uverbs::Serve(Client& /*client*/, const wire::ArmCq& call) {
  if (ShouldDelayArm(call.cq)) return {wire::kPaused};
  return {core_.ArmCq(call.cq, call.solicited_only)};
}

// With slow arms, a CQ's first ones each wait a few milliseconds for a completion to come first.
bool Uverbs::ShouldDelayArm(sim::CqHandle handle) {
  constexpr uint32_t kSlowArms = 32;
  constexpr uint32_t kMostNaps = 10;
  const sim::CqView* cq = core_.View(handle);
  if (cq == nullptr || !cq->has_channel || !sim::HasSlowArms(core_.seed())) return false;
  Subject& subject = subjects_.at(handle);
  if (subject.arms == kSlowArms) return false;
  if (cq->count == 0 && ++subject.naps <= kMostNaps) return true;
  subject.naps = 0;
  ++subject.arms;
  return false;
}

AnswerTo<wire::PollCq> Uverbs::Serve(Client& client, const wire::PollCq& call) {
  if (IsPaused(core_.DeviceOf(call.cq))) return {wire::kPaused};
  const sim::CqView* cq = core_.View(call.cq);
  AnswerTo<wire::PollCq> answer;
  answer.value.resize(
      std::min({call.room, wire::PollCq::kMostAtOnce, cq != nullptr ? cq->count : 0}));
  answer.value.resize(core_.PollCq(call.cq, std::span(answer.value)));
  RingHeldDoorbells(client.process);
  if (cq == nullptr) return {EINVAL};
  if (cq->count == 0)
    status_page_.cq_has_entries[sim::SlotOf(call.cq)].store(0, std::memory_order_relaxed);
  return answer;
}

AnswerTo<wire::CreateSrq> Uverbs::Serve(Client& client, const wire::CreateSrq& call) {
  const sim::Made<sim::SrqHandle> made = core_.CreateSrq(call.setup);
  if (made.error != 0) return {made.error};
  Remember(client, made.handle, call.cookie);
  return {0, {made.handle, *core_.View(made.handle)}};
}

AnswerTo<wire::ModifySrq> Uverbs::Serve(Client& /*client*/, const wire::ModifySrq& call) {
  if (const int error = core_.ModifySrq(call.srq, call.depth, call.limit)) return {error};
  return {0, *core_.View(call.srq)};
}

AnswerTo<wire::CreateQp> Uverbs::Serve(Client& client, const wire::CreateQp& call) {
  const sim::Made<sim::QpHandle> made = core_.CreateQp(call.setup);
  if (made.error != 0) return {made.error};
  Remember(client, made.handle, call.cookie);
  const sim::QpView& qp = *core_.View(made.handle);
  if (qp.type == QpType::kUnreliable || qp.type == QpType::kDatagram) has_had_unreliable_qp_ = true;
  return {0, {made.handle, qp.number, qp.capacity}};
}

AnswerTo<wire::ModifyQp> Uverbs::Serve(Client& /*client*/, const wire::ModifyQp& call) {
  const sim::QpView* qp = core_.View(call.qp);
  if (qp != nullptr && call.supposed_state.value_or(qp->state) != qp->state) {
    return {core_.Report(core_.DeviceOf(call.qp)->index, sim::MisuseKind::kBadCall,
                         "a modify of a QP is wrong about its current state", EINVAL)};
  }
  if (const int error = core_.ModifyQp(call.qp, call.change, call.notify_drained)) return {error};
  if (call.change.send_psn && core_.DeviceOf(call.qp)->nic.query_tells_state)
    CheckSelfConnection(call.qp);
  return {};
}

// Two fabrics have the same GIDs and QP numbers. So two programs that swap theirs over TCP, each on
// a fabric of its own, connect their queue pairs to themselves, and only their PSNs show it.
void Uverbs::CheckSelfConnection(sim::QpHandle handle) {
  const QpAttributes qp = *core_.QueryQp(handle);
  const sim::DeviceView& device = *core_.DeviceOf(handle);
  const bool own_port = device.is_roce()
                            ? core_.DeviceAt(qp.path->gid.value_or(Gid{})) == device.index
                            : qp.path->lid == device.port.lid;
  if (own_port && qp.remote_qp == core_.View(handle)->number && qp.send_psn != qp.receive_psn)
    talks_to_itself_ = true;
}

AnswerTo<wire::QueryQp> Uverbs::Serve(Client& /*client*/, const wire::QueryQp& call) {
  const std::optional<QpAttributes> attributes = core_.QueryQp(call.qp);
  if (!attributes) return {EINVAL};
  return {0, {*attributes, core_.IsDraining(call.qp)}};
}

AnswerTo<wire::SetMulticast> Uverbs::Serve(Client& /*client*/, const wire::SetMulticast& call) {
  if (call.attached) return {core_.AttachMulticast(call.qp, call.group, call.lid)};
  return {core_.DetachMulticast(call.qp, call.group, call.lid)};
}

bool Uverbs::ShouldWatch(const wire::PostSend& call) {
  const auto subject = subjects_.find(call.qp);
  const auto has_payload = [](const wire::SendWr& wr) { return !wr.sges.empty(); };
  if (subject == subjects_.end() || std::ranges::none_of(call.requests, has_payload)) return false;
  const uint64_t nth = ++subject->second.posts;
  return nth <= kFirstSendsWatched || nth % kSendsBetweenWatches == 0;
}

void Uverbs::HoldDoorbell(const Client& client, sim::QpHandle qp) {
  HeldDoorbell& held = held_doorbells_[client.process];
  held.core = &core_;
  held.qps.push_back(qp);
  held.timer.Bind<&HeldDoorbell::Ring>(&held);
  if (!held.timer.pending()) core_.Schedule(held.timer, core_.now() + kLongestHold);
}

void Uverbs::HeldDoorbell::Ring() {
  core->Cancel(timer);
  for (const sim::QpHandle qp : qps) core->RingDoorbell(qp);
  qps.clear();
}

bool Uverbs::RingHeldDoorbells(sim::ProcessHandle process) {
  const auto held = held_doorbells_.find(process);
  if (held == held_doorbells_.end() || held->second.qps.empty()) return false;
  held->second.Ring();
  return true;
}

AnswerTo<wire::PostSend> Uverbs::Serve(Client& client, const wire::PostSend& call) {
  if (IsPaused(core_.DeviceOf(call.qp))) return {wire::kPaused};
  std::vector<SendRequest> requests;
  requests.reserve(call.requests.size());
  for (const wire::SendWr& wr : call.requests) requests.push_back(RequestFrom(wr));
  const bool watch = core_.View(call.qp) != nullptr && ShouldWatch(call);
  if (!watch) RingHeldDoorbells(client.process);
  const PostResult result = core_.PostSend(call.qp, requests,
                                           {.all_with_room_for = call.all_with_room_for,
                                            .ring_doorbell = !watch,
                                            .watch_buffers = watch});
  if (watch) HoldDoorbell(client, call.qp);
  return {0, {result, watch}};
}

wire::Answer<PostResult> Uverbs::Serve(Client& /*client*/,
                                       const wire::PostReceive<sim::QpHandle>& call) {
  if (IsPaused(core_.DeviceOf(call.queue))) return {wire::kPaused};
  return {0, core_.PostReceive(call.queue, RequestsFrom(call.requests))};
}

wire::Answer<PostResult> Uverbs::Serve(Client& /*client*/,
                                       const wire::PostReceive<sim::SrqHandle>& call) {
  if (IsPaused(core_.DeviceOf(call.queue))) return {wire::kPaused};
  return {0, core_.PostReceive(call.queue, RequestsFrom(call.requests))};
}

}  // namespace simverbs::server
