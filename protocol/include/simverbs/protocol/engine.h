// One end of the krping protocol, with any number of connections, on any backend. The caller owns
// it, destroys it before the backend, and polls it on the backend's thread: with simverbs::Run,
// or in a World.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "simverbs/backend.h"
#include "simverbs/protocol/histogram.h"
#include "simverbs/protocol/report.h"
#include "simverbs/task.h"

namespace simverbs::protocol {

// What an engine tells as it goes. None of these may call back into it.
class EngineObserver {
 public:
  virtual ~EngineObserver() = default;

  virtual void OnListening(const SocketAddress& /*address*/) {}
  // A step in the life of a connection.
  virtual void OnStep(const Report& /*report*/, std::string_view /*step*/) {}
  // What a ping brought, which comes from the peer; and for a client, how long it took.
  virtual void OnPing(Role /*role*/, std::span<const std::byte> /*data*/, Duration /*round_trip*/) {
  }
  // Whether OnPing looks at the bytes. Those on a GPU are otherwise fetched only to be validated.
  virtual bool ReadsPingData() const { return true; }
  // While this is true, a server refuses bandwidth clients with Report::server_busy.
  virtual bool NeedsTheLink() const { return false; }
  // The size that a client of that mode is likely to ask for. A server registers buffers for it
  // before it accepts, and not in the middle of a round.
  virtual uint32_t ExpectedSize(Mode /*mode*/) const { return 0; }
  // A connection's outcome is known; it is about to be closed.
  virtual void OnEnded(const Report& /*report*/) {}
};

class Engine final : public Task {
 public:
  // `observer` is not owned, and may be null. Nothing happens until the first Poll.
  Engine(Backend& backend, const Config& config, EngineObserver* observer = nullptr);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() override;

  Progress Poll(Time now) override;

  // Takes no new clients, and lets each connection finish the ping in flight and disconnect.
  void Interrupt();
  // Takes no new clients, and leaves the present ones be.
  void StopListening();

  const Config& config() const;
  bool done() const;
  bool listening() const;
  size_t open_connections() const;

  // All connections so far, with the first failure.
  Report Total() const;
  // The connections whose outcome is not yet known.
  std::vector<Report> Running() const;
  // The time of each round: half the round trip in wlat, and from post to completion in bw and fr.
  const Histogram& latency() const;
  // The same, for the rounds since the last call. Kept only from the first call on.
  Histogram TakeRecentLatency();

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace simverbs::protocol
