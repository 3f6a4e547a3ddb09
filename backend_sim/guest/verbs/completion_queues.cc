// Completion queues and their channels.
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <memory>
#include <utility>

#include "verbs/entry_points.h"

namespace simverbs::preload {
namespace {

struct CqProxy : ProxyOf<ExtendedCq> {
  ~CqProxy() override {
    if (raw.ring != nullptr) munmap(raw.ring, channel::CompletionRing::kMappedBytes);
  }
};

int Arm(ibv_cq* raw, int solicited_only) {
  Session session;
  return Errno(
      session.Ask(channel::ArmCq{HandleIn<sim::CqHandle>(raw), solicited_only != 0}).error);
}

bool IsSupported(const ibv_cq_init_attr_ex& attr) {
  constexpr uint64_t kFields = IBV_WC_STANDARD_FLAGS |
                               uint64_t{IBV_WC_EX_WITH_COMPLETION_TIMESTAMP} |
                               IBV_WC_EX_WITH_COMPLETION_TIMESTAMP_WALLCLOCK;
  const uint32_t flags = (attr.comp_mask & IBV_CQ_INIT_ATTR_MASK_FLAGS) != 0 ? attr.flags : 0;
  return (attr.wc_flags & ~kFields) == 0 && (attr.comp_mask & ~IBV_CQ_INIT_ATTR_MASK_FLAGS) == 0 &&
         (flags & ~IBV_CREATE_CQ_ATTR_SINGLE_THREADED) == 0;
}

ibv_cq_ex* CreateCqEx(ibv_context* raw, ibv_cq_init_attr_ex* attr) {
  if (!IsSupported(*attr) ||
      (!NicOf(raw).timestamps && (attr->wc_flags & ~IBV_WC_STANDARD_FLAGS) != 0))
    return Null(EOPNOTSUPP);
  Session session;
  const Context* context = FindContext(session, raw);
  auto* channel = Find<Channel>(attr->channel);
  if (context == nullptr || attr->comp_vector != 0 ||
      (attr->channel != nullptr && channel == nullptr))
    return Null(EINVAL);
  auto proxy = std::make_unique<CqProxy>();
  const auto made = session.Ask(
      channel::CreateCq{context->handle, attr->cqe,
                        channel != nullptr ? channel->id : channel::ChannelId{}, CookieOf(*proxy)});
  if (made.error != 0) return Null(made.error);
  void* ring = mmap(nullptr, channel::CompletionRing::kMappedBytes, PROT_READ | PROT_WRITE,
                    MAP_SHARED, made.fd, static_cast<off_t>(made.value.ring_offset));
  close(made.fd);
  if (ring == MAP_FAILED) {
    session.AskQuietly(channel::Destroy<sim::CqHandle>{made.value.handle});
    return Null(ENOMEM);
  }
  proxy->raw.ring = static_cast<channel::CompletionRing*>(ring);

  if (channel != nullptr) ++channel->raw.refcnt;
  ibv_cq_ex& cq = Keep(std::move(proxy), raw).raw.ex;
  cq.context = raw;
  cq.channel = attr->channel;
  cq.cq_context = attr->cq_context;
  cq.handle = static_cast<uint32_t>(made.value.handle);
  cq.cqe = static_cast<int>(made.value.entries);
  AddPollingCalls(cq);
  return &cq;
}

int TakeCqEvent(Session& session, const ibv_comp_channel* raw, ibv_cq*& cq) {
  const auto* channel = Find<Channel>(raw);
  if (channel == nullptr) return EBADF;
  const auto taken = session.AskQuietly(channel::TakeCqEvent{channel->id});
  if (taken.error != 0) return taken.error == ENODEV ? EIO : taken.error;
  cq = reinterpret_cast<ibv_cq*>(taken.value);
  Proxy* proxy = ProxyAt(cq);
  // The CQ is that of another process which shares the channel.
  if (proxy == nullptr) return EAGAIN;
  ++proxy->unacknowledged;
  return 0;
}

}  // namespace

void AddCqOperations(verbs_context& verbs) {
  verbs.context.ops.poll_cq = [](ibv_cq* cq, int room, ibv_wc* out) {
    return PollCq(cq, room, out, nullptr);
  };
  verbs.context.ops.req_notify_cq = Arm;
  verbs.create_cq_ex = CreateCqEx;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* raw) {
  Session session;
  const Context* context = FindContext(session, raw);
  if (context == nullptr) return Null(EINVAL);
  const auto made = session.Ask(channel::CreateChannel{context->handle});
  if (made.error != 0) return Null(made.error);
  // It is a descriptor of its own, which outlives a closed context.
  Channel& channel = Keep(std::make_unique<Channel>(), nullptr);
  channel.id = made.value;
  channel.raw = {raw, made.fd, 0};
  return &channel.raw;
}

int ibv_destroy_comp_channel(ibv_comp_channel* raw) {
  Session session;
  auto* channel = Find<Channel>(raw);
  if (channel == nullptr) return Errno(EINVAL);
  const int error = session.Ask(channel::Destroy<channel::ChannelId>{channel->id}).error;
  if (error != 0 && error != ENODEV) return Errno(error);
  close(raw->fd);
  Retire(*channel);
  return 0;
}

ibv_cq* ibv_create_cq(ibv_context* raw, int entries, void* cq_context, ibv_comp_channel* channel,
                      int vector) {
  ibv_cq_init_attr_ex attr{};
  attr.cqe = static_cast<uint32_t>(entries);
  attr.cq_context = cq_context;
  attr.channel = channel;
  attr.comp_vector = static_cast<uint32_t>(vector);
  return ibv_cq_ex_to_cq(CreateCqEx(raw, &attr));
}

int ibv_resize_cq(ibv_cq* raw, int entries) {
  Session session;
  const auto resized =
      session.Ask(channel::ResizeCq{HandleIn<sim::CqHandle>(raw), static_cast<uint32_t>(entries)});
  if (resized.error == 0) raw->cqe = static_cast<int>(resized.value);
  return Errno(resized.error);
}

int ibv_destroy_cq(ibv_cq* raw) {
  const ibv_comp_channel* raw_channel = raw != nullptr ? raw->channel : nullptr;
  if (const int error = Destroy<sim::CqHandle>(raw)) return error;
  const Session session;
  if (auto* channel = Find<Channel>(raw_channel)) --channel->raw.refcnt;
  return 0;
}

int ibv_get_cq_event(ibv_comp_channel* raw, ibv_cq** cq, void** cq_context) {
  const int error =
      TakeEvent(raw->fd, [&](Session& session) { return TakeCqEvent(session, raw, *cq); });
  if (error == 0) *cq_context = (*cq)->cq_context;
  return MinusOne(error);
}

void ibv_ack_cq_events(ibv_cq* raw, unsigned count) {
  Session session;
  Proxy* proxy = ProxyAt(raw);
  if (proxy == nullptr) return;
  raw->comp_events_completed += count;
  Acknowledge(session, *proxy, count, "CQ events");
}

}  // extern "C"

}  // namespace simverbs::preload
