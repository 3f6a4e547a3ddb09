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
#include <vector>

#include "simverbs/mesh/cluster.h"
#include "simverbs/protocol/port_watch.h"
#include "simverbs/protocol/report.h"

namespace simverbs::mesh {

// How far a client got. Where both ends of a link fail, this tells which direction still works.
enum class Reach : uint8_t { kNothing, kRequest, kMessage };

// Whose large packets were lost, as the step at which the first large ping stopped shows.
enum class Lost : uint8_t { kUnknown, kClients, kServers };

struct Started {
  std::string command{};
  // What the node is to tell of later, so that the merge can miss it.
  std::optional<uint64_t> max_retransmits{};
  // Each is 0 if the line does not say.
  uint32_t ping_bytes = 0;  // Of the smallest ping, which gives a pair's latency.
  uint32_t largest_ping_bytes = 0;
  uint32_t write_bytes = 0;    // Of the bandwidth tests and the load, if there are any.
  uint32_t queued_writes = 0;  // How many of those a connection has under way.
};

// What the line's NIC is. Each member is 0 or empty where that is not known.
struct NicInfo {
  std::string address{};
  std::string switch_name{};
  std::string device{};
  uint8_t port = 0;
  bool is_infiniband = false;
  double link_gbps = 0;
  PcieLink pcie{};
  PcieLink best_pcie{};
  uint32_t mtu_bytes = 0;
  std::string firmware{};
  uint8_t tos = 0;
  bool counts_pauses = false;
  bool counts_cnps = false;
  bool hides_link_errors = false;  // As a virtual function does, or a NIC in a container may.
  std::vector<PortCounter> old_errors{};  // Those of its link, from before the run.
};

// It opens the phase of a pair that had passed, and was no longer answered when the load was over.
inline constexpr std::string_view kAfterTheLoad = "after the load: ";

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
  // Its pings came late or in a later round, so the bandwidth tests of others may have begun.
  bool may_have_met_tests = false;

  Reach reach = Reach::kNothing;
  // Both are 0, unless the pings of one size passed and the first of the next failed.
  uint32_t passing_size = 0;
  uint32_t failing_size = 0;
  Lost lost = Lost::kUnknown;

  // The connections that it was pinged on. The rest is the worst of them.
  uint8_t paths = 1;
  uint8_t failed_paths = 0;
  std::string to_address{};  // It shows whether the two nodes are of one cluster.
  std::string to_run{};      // The `run` of the process that answered, if one did.
  std::string to_switch{};   // After a failure, as the peer may never say so itself.
};

// A probe of the line's NIC that failed, as its server saw it.
struct Heard {
  Nic from{};
  Reach reach = Reach::kRequest;
};

// The line's NIC, at the end of a round.
struct PortResult {
  protocol::PortChange counters{};
  protocol::Ending listener{};  // Why it could not serve, if it could not.
  std::string missed_limit{};
  double seconds = 0;  // How long the round took.
  // Of the pings that it served, how many came with the wrong data; nothing if it checked none.
  std::optional<uint64_t> wrong_pings{};
  // The longest that its node did nothing during a bandwidth test or the load, if that was long.
  double standstill_seconds = 0;
};

enum class Pattern : uint8_t {
  kIncast,
  kPermutation,  // Across the switches, where those are known.
  kLocal,        // The same inside each switch, to compare with.
};

// "incast", "permutation", "local".
std::string_view Name(Pattern pattern);

// The line's NIC in one step of the load rounds.
struct LoadResult {
  // A line may lack `writing_seconds`.
  double seconds_of_rate() const { return writing_seconds != 0 ? writing_seconds : seconds; }

  uint32_t step = 0;
  Pattern pattern = Pattern::kIncast;
  double seconds = 0;       // For how long the step's flows ran.
  bool was_missed = false;  // It could not start with the others, and so sent nothing.
  std::optional<Nic> to{};  // Where it wrote, if it did.
  protocol::Ending ending{};
  bool was_unanswered = false;  // None of its connections had come up when the step ended.
  bool was_stuck = false;       // It had connected, but did not drain and was broken off.
  double gbps = 0;
  double writing_seconds = 0;  // That the rate is of: the step, less the time to connect.
  // Of pings to the same peer meanwhile. Both are 0 if none came back.
  double median_ping_us = 0;
  double max_ping_us = 0;
  std::vector<PortCounter> counters{};
  double late_seconds = 0;  // By which some peer began before it, if that was over half a step.
};

struct Ended {
  uint64_t lines = 0;  // That the node has told in this round, this one too; 0 if it does not say.
  bool was_interrupted = false;  // A signal came before the round was over.
};

struct Line {
  Shape shape{};
  uint64_t round = 1;
  Nic nic{};
  std::string name{};
  std::variant<Started, PairResult, Heard, PortResult, Ended, NicInfo, LoadResult> what{};
  std::string run{};  // It differs from one process to the next.
  double time = 0;    // In seconds since 1970 by the node's clock, or since a simulation's start.
};

struct Limits {
  // Each says which limit is missed; empty if none is.
  std::string MissedBy(const PairResult& pair) const;
  std::string MissedBy(const PortResult& port) const;

  std::optional<Duration> max_latency{};
  std::optional<uint64_t> min_bits_per_second{};
  std::optional<uint64_t> max_retransmits{};
};

using LineSink = std::function<void(const Line&)>;

// More than these would not fit in a line. The rest go in further ones, which add up.
inline constexpr size_t kMostCountersInALine = 6;

// One JSON object, and a newline. Long texts are cut, so that with a launcher's prefix it stays
// below the 1024 bytes at which Slurm splits a line.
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
  uint64_t damaged() const { return damaged_; }  // They have our first key.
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
