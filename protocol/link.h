// What every state machine needs of its queue pair: 16-byte messages with a receive always
// posted, the books of the send queue, and the window. Its machine owns it.
#pragma once

#include <array>
#include <optional>

#include "buffers.h"
#include "simverbs/protocol/report.h"
#include "simverbs/work_queue.h"
#include "wire.h"

namespace simverbs::protocol {

// A request's id. A failed completion has nothing else to go by, so it holds what was posted.
struct Tag {
  static constexpr uint32_t kSequenceMask = 0xffffff;

  static Tag From(uint64_t id) {
    return {(id & 0x80) != 0, static_cast<Opcode>(id & 0x7f),
            static_cast<uint32_t>(id >> 8) & kSequenceMask, static_cast<uint32_t>(id >> 32)};
  }
  uint64_t id() const {
    return uint64_t{length} << 32 | (sequence & kSequenceMask) << 8 | (receive ? 0x80 : 0) |
           static_cast<uint32_t>(opcode);
  }

  bool receive = false;
  Opcode opcode = Opcode::kSend;
  uint32_t sequence = 0;  // For a receive, its slot.
  uint32_t length = 0;
};

class Link {
 public:
  // Receives have room to spare, so that the size of a message that is too long can be told.
  static constexpr uint32_t kReceiveBytes = 1024;
  static constexpr uint32_t kReceives = 2;
  // The send queue's slots for messages and window requests, besides those of a test's rounds.
  static constexpr uint32_t kControlDepth = 16;
  static constexpr uint32_t kMessageAreaBytes =
      kReceives * kReceiveBytes + kControlDepth * kMessageBytes;
  // An advertisement is at most an invalidate, a bind and a SEND.
  static constexpr uint32_t kMostPerStep = 3;

  Link(WorkQueue& queue, const QpCapacity& capacity, const std::optional<WindowHandle>& window,
       Stats& stats)
      : queue_(queue), capacity_(capacity), window_(window), stats_(stats) {}

  // After a refused post, the errno; every later post is skipped.
  int error() const { return error_; }
  uint32_t free_slots() const {
    return capacity_.send_depth - ((posted_ - retired_) & Tag::kSequenceMask);
  }
  bool CanInline(size_t bytes) const { return bytes <= capacity_.inline_bytes; }
  uint32_t window_key() const { return window_ ? window_->key : 0; }

  // Receives that are already posted stay in the old area.
  void UseMessageArea(const Buffer& area) { area_ = area; }
  void PostReceive(uint32_t slot);
  // The message in a completed receive, whose slot is posted again.
  Message TakeMessage(const Tag& tag);
  void OnSendCompleted(const Tag& tag) { retired_ = tag.sequence + 1; }

  // Gives the requests their ids, and posts them. Enough are signalled to keep the queue moving.
  void Post(std::span<SendRequest> requests, uint32_t length);
  void Send(const Message& message, std::optional<uint32_t> invalidate = std::nullopt);
  // With a window, first moves it to `buffer` under a new key, over `slots` times the length.
  void Advertise(const Buffer& buffer, uint32_t length, Access access, uint32_t slots = 1);

  // The request that binds the window; `binding` must live until it is posted.
  SendRequest Bind(Binding& binding, const Buffer& buffer, uint32_t length, Access access);
  SendRequest Invalidate(SendFlags flags);
  void OnInvalidatedByPeer() { bound_ = false; }

 private:
  WorkQueue& queue_;
  QpCapacity capacity_;
  std::optional<WindowHandle> window_;
  Stats& stats_;
  Buffer area_;
  std::array<const std::byte*, kReceives> receiving_{};
  uint32_t posted_ = 0;
  uint32_t retired_ = 0;
  uint32_t unsignalled_ = 0;
  bool bound_ = false;
  int error_ = 0;
};

}  // namespace simverbs::protocol
