// What a node tells of a run, a line at a time. Each line stands alone, as any other may be lost on
// its way through a launcher. Plain values, safe on any thread.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include "simverbs/mesh/cluster.h"
#include "simverbs/protocol/port_watch.h"
#include "simverbs/protocol/report.h"

namespace simverbs::mesh {

// How far a client got. Where both ends of a link fail, this tells which direction still works.
enum class Reach : uint8_t { kNothing, kRequest, kMessage };

// Whose large packets were lost, as the step at which the first large ping stopped shows.
enum class Lost : uint8_t { kUnknown, kClients, kServers };

struct Started {};

// The probe from the line's NIC to another.
struct PairResult {
  bool failed() const { return ending.outcome != protocol::Outcome::kOk; }

  Nic to{};
  std::string to_name{};
  protocol::Ending ending{};
  std::string missed_limit{};
  // Each is 0 if it was not measured.
  double latency_us = 0;  // Of the fastest ping.
  double max_latency_us = 0;
  double gbps = 0;
  uint64_t stalled_rounds = 0;

  Reach reach = Reach::kNothing;
  // Both are 0, unless the pings of one size passed and the first of the next failed.
  uint32_t passing_size = 0;
  uint32_t failing_size = 0;
  Lost lost = Lost::kUnknown;
};

// A probe of the line's NIC that failed, as its server saw it.
struct Heard {
  Nic from{};
  Reach reach = Reach::kRequest;
};

// The line's NIC, at the end of a round.
struct PortNews {
  protocol::PortChange counters{};
  protocol::Ending listener{};  // Why it could not serve, if it could not.
  std::string missed_limit{};
};

struct Ended {};

struct Line {
  Shape shape{};
  uint64_t round = 1;
  Nic nic{};
  std::string name{};
  std::variant<Started, PairResult, Heard, PortNews, Ended> what{};
};

struct Limits {
  // Each says which limit is missed; empty if none is.
  std::string MissedBy(const PairResult& pair) const;
  std::string MissedBy(const PortNews& port) const;

  std::optional<Duration> max_latency{};
  std::optional<uint64_t> min_bits_per_second{};
  std::optional<uint64_t> max_retransmits{};
};

using LineSink = std::function<void(const Line&)>;

// One JSON object, and a newline.
std::string ToJson(const Line& line);

// Finds our lines among whatever else a launcher has printed. It trusts nothing: each line that it
// passes on fits its own shape, and all its text is printable and of a bounded length.
class LineReader {
 public:
  static constexpr size_t kMaxLineBytes = size_t{1} << 16;

  explicit LineReader(LineSink sink) : sink_(std::move(sink)) {}

  // Takes the input in pieces of any size.
  void Feed(std::string_view bytes);
  // At the end of each input.
  void Flush();

  uint64_t lines() const { return lines_; }
  uint64_t damaged() const { return damaged_; }  // They start as ours do.
  uint64_t too_new() const { return too_new_; }  // Of a later version of the format.

 private:
  void Parse(std::string_view object);

  LineSink sink_;
  std::string pending_;
  uint64_t lines_ = 0;
  uint64_t damaged_ = 0;
  uint64_t too_new_ = 0;
};

}  // namespace simverbs::mesh
