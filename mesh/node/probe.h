// One connection from a NIC to a peer, and what it shows.
#pragma once

#include <optional>

#include "simverbs/mesh/node.h"
#include "simverbs/protocol/engine.h"
#include "standstill_watch.h"

namespace simverbs::mesh {

struct Job {
  enum class Kind {
    kPing,
    kOtherPath,  // The same pings on another connection.
    kBandwidth,
    kCheck,     // One small ping, to learn whether the peer is still there.
    kFarewell,  // The same, to tell the peer that no more bandwidth tests will come.
  };

  Kind kind = Kind::kPing;
  Nic to{};
  uint8_t retest = 0;        // Of a bandwidth test, it counts from 1.
  uint16_t source_port = 0;  // 0 for any.
};

inline bool IsDuplex(const Settings& settings) {
  return settings.bandwidth && settings.bandwidth->duplex;
}

// For a NIC whose host name does not resolve.
protocol::Ending NameIsUnknown(const std::string& name);

// It is small whatever --sizes says, because it may share a link with a test of another node.
protocol::Config OneSmallPing(const Settings& settings);
// A client of that kind, from one address to the other.
protocol::Config Between(protocol::Config kind, const SocketAddress& from, const SocketAddress& to);
// That of the server which takes all kinds.
protocol::Config ServerConfig(const Settings& settings, const SocketAddress& address);

class Probe final : private protocol::EngineObserver {
 public:
  Probe(Backend& backend, const Settings& settings, Job job, const SocketAddress& from,
        const SocketAddress& to, Time now);

  Progress Poll(Time now);
  // A bandwidth round is not overdue while its queue is still draining.
  Time expected_end() const { return expected_end_; }

  // These are for when it is done.
  protocol::Report report() const { return client_.Total(); }
  // The peer's name and the limits are left out.
  PairResult PingResult() const;
  // The result keeps its rate if that is better.
  void AddBandwidthTo(PairResult& result) const;
  // For how long this node stood still in a bandwidth test.
  Duration standstill() const { return watch_ ? watch_->longest() : Duration::zero(); }
  Duration LengthOfARetest() const;
  // TCP may keep the port of an iWARP connection for a minute.
  bool FoundItsPortTaken() const;

  const Job job;
  const Time started;

 private:
  void OnPing(protocol::Role role, std::span<const std::byte> data, Duration round_trip) override;

  Time expected_end_;
  uint64_t writes_ = 0;
  std::optional<StandstillWatch> watch_;  // From the first WRITE that is done.
  uint64_t pings_ = 0;
  Duration slowest_later_ping_{};
  protocol::Engine client_;
};

}  // namespace simverbs::mesh
