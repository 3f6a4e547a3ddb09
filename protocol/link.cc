#include "link.h"

namespace simverbs::protocol {

void Link::PostReceive(uint32_t slot) {
  const size_t offset = size_t{slot} * kReceiveBytes;
  const Sge sge = area_.Slice(offset, kReceiveBytes);
  receiving_[slot] = &area_.bytes[offset];
  if (error_ == 0)
    error_ =
        simverbs::Post(
            queue_,
            ReceiveRequest{
                Tag{.receive = true, .opcode = {}, .sequence = slot, .length = kReceiveBytes}.id(),
                {&sge, 1}})
            .error;
}

Message Link::TakeMessage(const Tag& tag) {
  const uint32_t slot = tag.sequence % kReceives;
  const Message message = Decode(receiving_[slot]);
  PostReceive(slot);
  return message;
}

void Link::Post(std::span<SendRequest> requests, uint32_t length) {
  for (SendRequest& request : requests) {
    request.id = Tag{.opcode = request.opcode, .sequence = posted_++, .length = length}.id();
    unsignalled_ = Has(request.flags, SendFlags::kSignaled) ? 0 : unsignalled_ + 1;
  }
  if (unsignalled_ >= kControlDepth / 2) {
    requests.back().flags = requests.back().flags | SendFlags::kSignaled;
    unsignalled_ = 0;
  }
  if (error_ == 0) error_ = queue_.PostSend(requests).error;
}

void Link::Send(const Message& message, std::optional<uint32_t> invalidate) {
  const size_t offset =
      size_t{kReceives} * kReceiveBytes + stats_.send_msgs % kControlDepth * kMessageBytes;
  Encode(message, &area_.bytes[offset]);
  const Sge sge = area_.Slice(offset, kMessageBytes);
  SendRequest request{.opcode = invalidate ? Opcode::kSendWithInvalidate : Opcode::kSend,
                      .flags = CanInline(kMessageBytes) ? SendFlags::kInline : SendFlags::kNone,
                      .sges = {&sge, 1},
                      .inline_data = area_.bytes.subspan(offset, kMessageBytes),
                      .rkey = invalidate.value_or(0)};
  Post({&request, 1}, kMessageBytes);
  if (error_ != 0) return;
  ++stats_.send_msgs;
  stats_.send_bytes += kMessageBytes;
}

SendRequest Link::Bind(Binding& binding, const Buffer& buffer, uint32_t length, Access access) {
  binding = {window_->ref, buffer.region, buffer.iova, length, access};
  window_->key = NextKey(window_->key);
  bound_ = true;
  return {.opcode = Opcode::kBindWindow,
          .flags = SendFlags::kNone,
          .rkey = window_->key,
          .binding = &binding};
}

SendRequest Link::Invalidate(SendFlags flags) {
  bound_ = false;
  return {.opcode = Opcode::kLocalInvalidate, .flags = flags, .rkey = window_->key};
}

void Link::Advertise(const Buffer& buffer, uint32_t length, Access access, uint32_t slots) {
  if (!window_ || access == Access::kNone) return Send({buffer.iova, buffer.rkey, length});
  std::array<SendRequest, 2> requests;
  size_t count = 0;
  // Only while it is bound: a second invalidate panics Soft-RoCE's kernel.
  if (bound_ && window_->type == WindowType::kType2)
    requests[count++] = Invalidate(SendFlags::kNone);
  Binding binding;
  requests[count++] = Bind(binding, buffer, length * slots, access);
  Post({requests.data(), count}, length);
  Send({buffer.iova, window_->key, length});
}

}  // namespace simverbs::protocol
