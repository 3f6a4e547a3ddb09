// What the state machines of all roles and modes share. A machine never waits and knows no
// backend: it posts to a WorkQueue, and time, buffers and completions reach it as values. Its
// session owns it.
//
//   in any state            outcome
//   a message not 16 bytes  bogus-size
//   a failed completion     completion-error
//   a flush                 nothing yet; flushed if no other cause shows within a short grace
//   RETRY_EXC_ERR where     nothing yet: the ACK and the DREQ of a peer that has left may both be
//     the peer may leave    lost. completion-error if DISCONNECTED does not come in time
//   DISCONNECTED            ok where the peer may leave, else peer-disconnected
//   no completion in time   timeout
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "link.h"
#include "simverbs/events.h"
#include "simverbs/protocol/engine.h"

namespace simverbs::protocol {

// Where an engine's machines put their times.
struct Latencies {
  void Add(Duration time) {
    all.Add(time);
    if (recent) recent->Add(time);
  }

  Histogram all;
  std::optional<Histogram> recent;
};

// What a machine is made with. It keeps the references.
struct MachineContext {
  const Config& config;
  WorkQueue& queue;
  Report& report;
  Latencies& latencies;
  EngineObserver& observer;
  QpCapacity capacity{};
  Buffers buffers{};
  std::optional<WindowHandle> window{};
  uint32_t max_size = 0;  // The most that a peer may advertise.
  Hello hello{};          // The client's.
  bool writes_land_in_order = true;
  bool disconnect_flushes = false;  // As on iWARP, where the flush can come well before the event.
};

class Machine {
 public:
  Machine(const Machine&) = delete;
  Machine& operator=(const Machine&) = delete;
  virtual ~Machine() = default;

  // Before the connection is made, because the peer may send at once and set no RNR retries.
  void PostReceives();
  // For a client, before it starts.
  virtual void OnServerHello(const Hello& /*server*/) {}
  // For a client, at ESTABLISHED. For a server, at the accept: its first RECV can come earlier.
  void Start(Time now);

  void OnCompletion(const Completion& completion, Time now);
  void OnAsyncEvent(AsyncEvent event);
  void OnDisconnected();
  void Interrupt() { interrupted_ = true; }

  // The size of the data buffers that the machine waits for, or 0. Answer with OnBuffers.
  uint32_t wanted_size() const { return wanted_size_; }
  void OnBuffers(const Buffers& buffers);

  // Posts what is due, and checks the deadline. Call it after each batch of events.
  Progress Poll(Time now);

  // Sets the report's ending, unless it is already set.
  void End(Ending ending);
  bool done() const { return done_; }

 protected:
  explicit Machine(const MachineContext& context);

  // Posts what the present state calls for. The send queue has Link::kMostPerStep slots free.
  virtual void Advance(Time now) = 0;
  virtual void OnMessage(const Message& message, const Completion& completion, Time now) = 0;
  virtual void OnSendCompleted(const Tag& /*tag*/, Time /*now*/) {}
  // What the present state waits for: "the server's go-ahead".
  virtual std::string_view Awaited() const = 0;
  // Whether the peer has a part in that.
  virtual bool AwaitsPeer() const { return true; }
  // Nothing where the peer may not leave.
  virtual std::optional<Ending> EndingIfPeerLeaves() const { return std::nullopt; }

  // Has Poll called again at once, for a wait on memory, which gives no event.
  void WatchMemory() { spins_ = true; }
  // Has the deadline count from `now`.
  void Touch(Time now) {
    last_progress_ = now;
    deadline_ = After(now, config_.timeout);
  }
  // Has Poll called by `time`, which is no failure.
  void WakeAt(Time time) { wake_ = time; }
  bool interrupted() const { return interrupted_; }

  // When the next round could have begun, had the send queue had room.
  Time round_due() const { return round_due_; }
  // Whether a client that has begun `rounds` rounds is to begin no more.
  bool ShouldStop(uint64_t rounds, Time now) const;
  // Ends a client's run as ok, or as interrupted if it fell short of what was asked for.
  void EndRun(Time now);
  void CountRounds(uint64_t rounds, uint64_t bytes, Time now);
  // False, and ends as bogus-size, unless the length is from 1 to the limit.
  bool CheckAdvertised(uint32_t length);
  // Asks for data buffers of `size` bytes, unless they are already as large.
  void NeedBuffers(uint32_t size);
  // Says where `got` first differs from `sent`; nothing if nowhere. Without a `round` it is the
  // present one.
  std::optional<Ending> Compare(std::span<const std::byte> sent, std::span<const std::byte> got,
                                std::optional<uint64_t> round = std::nullopt) const;
  void EndUnexpectedMessage();

  const Config& config() const { return config_; }
  Report& report() { return report_; }
  Link& link() { return link_; }
  const Buffers& buffers() const { return buffers_; }
  // The parts of the data buffers that the present size uses.
  std::span<std::byte> source() { return PartOf(buffers().source, 0); }
  std::span<std::byte> sink(uint32_t slot = 0) { return PartOf(buffers().sink, slot); }
  // Where a buffer is on a GPU, these copy that part to it and from it. They are false, and end the
  // machine, if that fails.
  bool Upload(const Buffer& buffer, uint32_t slot = 0) {
    return buffer.on_gpu == nullptr || CopyGpu(buffer, slot, true);
  }
  bool Download(const Buffer& buffer, uint32_t slot = 0) {
    return buffer.on_gpu == nullptr || CopyGpu(buffer, slot, false);
  }
  Latencies& latencies() { return latencies_; }
  EngineObserver& observer() { return observer_; }

 private:
  std::span<std::byte> PartOf(const Buffer& buffer, uint32_t slot) const {
    return buffer.bytes.subspan(size_t{slot} * report_.size, report_.size);
  }
  std::string Round(std::optional<uint64_t> round = std::nullopt) const;
  bool CopyGpu(const Buffer& buffer, uint32_t slot, bool is_upload);
  void GiveUp();
  void NoteStall(Duration round);
  void OnFailedCompletion(const Completion& completion, Time now);

  const Config& config_;
  Report& report_;
  Latencies& latencies_;
  EngineObserver& observer_;
  Link link_;
  Buffers buffers_;
  const uint64_t rounds_wanted_;  // 0 is no limit.
  const Duration flush_grace_;
  uint32_t max_size_;
  bool spins_ = false;
  uint32_t wanted_size_ = 0;
  Time last_progress_{};
  Time deadline_ = kNever;
  Time wake_ = kNever;
  std::optional<Completion> failure_;  // Its verdict waits for what may explain it.
  Duration fastest_round_ = Duration::max();
  Time round_due_ = kNever;
  bool interrupted_ = false;
  bool done_ = false;
};

}  // namespace simverbs::protocol
