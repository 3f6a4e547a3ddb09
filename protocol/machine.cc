#include "machine.h"

#include <algorithm>
#include <cstring>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "diagnosis.h"

namespace simverbs::protocol {
namespace {

// A flush can come before the event that explains it.
constexpr Duration kFlushGrace = std::chrono::milliseconds(100);
constexpr Duration kFlushGraceOnIwarp = std::chrono::milliseconds(2500);

}  // namespace

Machine::Machine(const MachineContext& context)
    : config_(context.config),
      report_(context.report),
      latencies_(context.latencies),
      observer_(context.observer),
      link_(context.queue, context.capacity, context.window, context.report.stats),
      rounds_wanted_(config_.count * std::max<uint64_t>(config_.sizes.size(), 1)),
      flush_grace_(std::min(context.disconnect_flushes ? kFlushGraceOnIwarp : kFlushGrace,
                            config_.timeout / 4)),
      max_size_(context.max_size) {
  OnBuffers(context.buffers);
}

void Machine::PostReceives() {
  for (uint32_t slot = 0; slot < Link::kReceives; ++slot) link_.PostReceive(slot);
  if (link_.error() != 0) End(ExplainRefusedPost(link_.error(), Outcome::kSetupFailed));
}

void Machine::Start(Time now) {
  report_.started = report_.ended = now;
  if (!failure_) Touch(now);
}

void Machine::OnBuffers(const Buffers& buffers) {
  buffers_ = buffers;
  link_.UseMessageArea(buffers.messages);
  wanted_size_ = 0;
}

void Machine::OnCompletion(const Completion& completion, Time now) {
  if (done_) return;
  if (!completion.ok()) return OnFailedCompletion(completion, now);
  if (!failure_) Touch(now);
  const Tag tag = Tag::From(completion.id);
  if (!tag.receive) {
    link_.OnSendCompleted(tag);
    return OnSendCompleted(tag, now);
  }
  report_.connected = true;
  ++report_.stats.recv_msgs;
  report_.stats.recv_bytes += completion.length;
  if (completion.length != kMessageBytes)
    return End(ExplainMessageSize(std::to_string(completion.length)));
  OnMessage(link_.TakeMessage(tag), completion, now);
}

[[gnu::cold]] void Machine::OnFailedCompletion(const Completion& completion, Time now) {
  const bool flush = completion.status == CompletionStatus::kFlushed;
  const bool may_have_left =
      completion.status == CompletionStatus::kRetryExceeded && EndingIfPeerLeaves();
  if (!flush && !may_have_left) return End(ExplainCompletion(completion, Round(), report_));
  if (flush && failure_) return;
  failure_ = completion;
  deadline_ = flush ? now + flush_grace_ : After(last_progress_, config_.timeout);
}

void Machine::OnAsyncEvent(AsyncEvent event) {
  if (event <= AsyncEvent::kQpAccessError) End(ExplainAsyncEvent(event));
}

void Machine::OnDisconnected() {
  std::optional<Ending> ending = EndingIfPeerLeaves();
  End(ending ? std::move(*ending) : ExplainDisconnect(Awaited(), report_));
}

Progress Machine::Poll(Time now) {
  const bool posting =
      !done_ && !failure_ && wanted_size_ == 0 && link_.free_slots() >= Link::kMostPerStep;
  round_due_ = std::min(round_due_, now);
  wake_ = kNever;
  spins_ = config_.poll;
  if (posting) Advance(now);
  if (link_.error() != 0 || now >= deadline_) GiveUp();
  return {.spinning = spins_, .done = done_, .deadline = std::min(deadline_, wake_)};
}

[[gnu::cold]] void Machine::GiveUp() {
  if (done_) return;
  if (link_.error() != 0) return End(ExplainRefusedPost(link_.error(), Outcome::kCompletionError));
  if (failure_) return End(ExplainCompletion(*failure_, Round(), report_));
  if (!AwaitsPeer()) return End(ExplainLocalTimeout(Awaited(), config_.timeout));
  End(ExplainTimeout(Awaited(), config_.timeout, report_));
}

std::string Machine::Round(std::optional<uint64_t> round) const {
  return absl::StrCat(report_.mode == Mode::kPing ? "ping " : "round ",
                      round.value_or(report_.pings));
}

[[gnu::cold]] void Machine::End(Ending ending) {
  if (std::exchange(done_, true)) return;
  if (ending.outcome != Outcome::kOk && ending.phase.empty())
    ending.phase = report_.connected ? Round() : "connect";
  report_.ending = std::move(ending);
}

bool Machine::ShouldStop(uint64_t rounds, Time now) const {
  if (interrupted_ || (rounds_wanted_ != 0 && rounds >= rounds_wanted_)) return true;
  // A run whose time was up before its first round would pass without having tested anything.
  return rounds != 0 && config_.duration != Duration::zero() &&
         now - report_.started >= config_.duration;
}

void Machine::EndRun(Time now) {
  const bool counted = rounds_wanted_ != 0;
  const bool timed = config_.duration != Duration::zero();
  if ((!counted && !timed) || (counted && report_.pings >= rounds_wanted_) ||
      (timed && now - report_.started >= config_.duration))
    return End({.message = "done"});
  End({Outcome::kInterrupted,
       counted ? absl::StrCat("interrupted after ", report_.pings, " of ", rounds_wanted_)
               : "interrupted before " + FormatDuration(config_.duration) + " had passed"});
}

// A timer may fire a little early. A large round may be slow on any link, so there only the time
// beyond the fastest one counts.
void Machine::NoteStall(Duration round) {
  constexpr uint32_t kLargestQuickRound = 65536;
  fastest_round_ = std::min(fastest_round_, round);
  if (report_.size > kLargestQuickRound) round -= fastest_round_;
  const Duration timeout = report_.retransmission_timeout;
  if (timeout != Duration::zero() && round >= timeout - timeout / 4) ++report_.stalled_rounds;
}

void Machine::CountRounds(uint64_t rounds, uint64_t bytes, Time now) {
  if (config_.role == Role::kClient && AwaitsPeer()) NoteStall(now - report_.ended);
  round_due_ = kNever;
  report_.pings += rounds;
  report_.bytes += bytes;
  report_.ended = now;
}

bool Machine::CheckAdvertised(uint32_t length) {
  if (length >= 1 && length <= max_size_) return true;
  End({Outcome::kBogusSize,
       absl::StrFormat("the peer advertised %u bytes; the limit is 1 to %u", length, max_size_),
       length != 0 && max_size_ == config_.max_size
           ? "If that size is meant, raise --max-size on the server."
           : "The device cannot move that; check the peer's size."});
  return false;
}

void Machine::NeedBuffers(uint32_t size) {
  report_.size = size;
  if (buffers_.sink.bytes.size() < size) wanted_size_ = size;
}

std::optional<Ending> Machine::Compare(std::span<const std::byte> sent,
                                       std::span<const std::byte> got,
                                       std::optional<uint64_t> round) const {
  if (sent.empty() || std::memcmp(sent.data(), got.data(), sent.size()) == 0) return std::nullopt;
  const auto [expected, actual] = std::mismatch(sent.begin(), sent.end(), got.begin());
  return Ending{Outcome::kDataMismatch,
                absl::StrFormat("%s differs first at offset %d of %u: sent 0x%02x, got 0x%02x",
                                Round(round), expected - sent.begin(), report_.size,
                                static_cast<int>(*expected), static_cast<int>(*actual)),
                *actual == std::byte{0xff}
                    ? "That byte was never written: the peer moved fewer bytes than were "
                      "advertised. Check that both ends use the same size."
                    : "The link's CRC passed, so suspect memory, the PCIe path or the adapter's "
                      "firmware on either host.",
                "", Round(round)};
}

[[gnu::noinline]] bool Machine::CopyGpu(const Buffer& buffer, uint32_t slot, bool is_upload) {
  const std::span<std::byte> bytes = PartOf(buffer, slot);
  const size_t offset = size_t{slot} * report_.size;
  buffer.gpu_region->AwaitWrites();
  const absl::Status status =
      is_upload ? buffer.on_gpu->CopyIn(offset, bytes) : buffer.on_gpu->CopyOut(offset, bytes);
  if (status.ok()) return true;
  End({Outcome::kSetupFailed, "a copy to or from " + Name(buffer.on_gpu->gpu()) + " failed",
       "Look for an Xid error in the kernel log.", std::string(status.message())});
  return false;
}

void Machine::EndUnexpectedMessage() {
  End({Outcome::kCompletionError,
       "the peer sent a message out of turn, while this end waited for " + std::string(Awaited()),
       "Check that the peer is an rping or krping in the same mode."});
}

}  // namespace simverbs::protocol
