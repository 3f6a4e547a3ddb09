#include "ping_server.h"

#include "absl/strings/str_format.h"

namespace simverbs::protocol {
namespace {

// Disconnecting flushes a go-ahead that is still on its way. So an interrupted server leaves at
// the next advertisement, which shows that it arrived, or after this long.
constexpr Duration kLastGoAheadGrace = std::chrono::milliseconds(100);

}  // namespace

void PingServer::Transfer(Opcode opcode) {
  const uint32_t size = report().size;
  const Sge sge = buffers().sink.Slice(0, size);
  SendRequest request{.opcode = opcode,
                      .sges = {&sge, 1},
                      .remote_address = advertised_.address,
                      .rkey = advertised_.rkey};
  if (opcode != Opcode::kRead || !config().read_invalidates)
    return link().Post({&request, 1}, size);
  // User space has no READ_WITH_INV; this has the same effect.
  Binding binding;
  request.flags = SendFlags::kNone;
  std::array<SendRequest, 3> chain = {
      link().Bind(binding, buffers().sink, size, Access::kRemoteWrite), request,
      link().Invalidate(SendFlags::kFence | SendFlags::kSignaled)};
  link().Post(chain, size);
}

void PingServer::SendGoAhead() {
  link().Send({}, config().server_invalidates ? std::optional(advertised_.rkey) : std::nullopt);
}

void PingServer::Advance(Time now) {
  switch (state_) {
    case State::kReadDue:
      Transfer(Opcode::kRead);
      state_ = State::kReading;
      return;
    case State::kReadAnswerDue:
      SendGoAhead();
      state_ = State::kAwaitingSink;
      return;
    case State::kWriteDue:
      Transfer(Opcode::kWrite);
      state_ = State::kWriting;
      return;
    case State::kWriteAnswerDue:
      SendGoAhead();
      CountRounds(1, 2 * uint64_t{report().size}, now);
      state_ = State::kAwaitingSource;
      break;
    default: break;
  }
  if (!interrupted() || state_ != State::kAwaitingSource) return;
  leave_at_ = std::min(leave_at_, now + std::min(kLastGoAheadGrace, config().timeout / 2));
  now >= leave_at_ ? End({.message = "stopped"}) : WakeAt(leave_at_);
}

void PingServer::OnMessage(const Message& message, const Completion& /*completion*/, Time /*now*/) {
  if (state_ == State::kAwaitingSource) {
    if (interrupted()) return End({.message = "stopped"});
    if (!CheckAdvertised(message.length)) return;
    NeedBuffers(message.length);
    state_ = State::kReadDue;
  } else if (state_ == State::kAwaitingSink) {
    if (!CheckAdvertised(message.length)) return;
    if (message.length < report().size) {
      return End({Outcome::kBogusSize,
                  absl::StrFormat("the peer advertised a sink of %u bytes for a source of %u",
                                  message.length, report().size),
                  "Check that the peer is an rping or krping client."});
    }
    state_ = State::kWriteDue;
  } else {
    return EndUnexpectedMessage();
  }
  advertised_ = message;
}

void PingServer::OnSendCompleted(const Tag& tag, Time /*now*/) {
  Stats& stats = report().stats;
  if (state_ == State::kReading &&
      tag.opcode == (config().read_invalidates ? Opcode::kLocalInvalidate : Opcode::kRead)) {
    ++stats.read_msgs;
    stats.read_bytes += tag.length;
    if (config().gpu && observer().ReadsPingData() && !Download(buffers().sink)) return;
    observer().OnPing(Role::kServer, sink(), {});
    state_ = State::kReadAnswerDue;
  } else if (state_ == State::kWriting && tag.opcode == Opcode::kWrite) {
    ++stats.write_msgs;
    stats.write_bytes += tag.length;
    state_ = State::kWriteAnswerDue;
  }
}

std::optional<Ending> PingServer::EndingIfPeerLeaves() const {
  if (state_ != State::kAwaitingSource) return std::nullopt;
  return Ending{.message = "the client left between pings"};
}

std::string_view PingServer::Awaited() const {
  if (state_ == State::kAwaitingSource) return "the client to advertise its source buffer";
  if (state_ == State::kAwaitingSink) return "the client to advertise its sink buffer";
  return state_ < State::kAwaitingSink ? "the READ of the client's source buffer"
                                       : "the WRITE to the client's sink buffer";
}

}  // namespace simverbs::protocol
