// How the NICs of a rail agree on when the load starts, with no coordinator and with clocks that
// may disagree. Each sends every peer two notes:
//
//   ready      once it has probed its rows
//   proposal   once its good peers are ready, or it has given up on them: a start a little ahead
//
// It then takes the latest proposal of itself and the peers that were ready. So a NIC also waits
// for one that it cannot hear, through their common peers, and a peer that has died only causes a
// delay.
//
// Lost notes and failed pairs can still leave two groups with different starts. So each flow has a
// third note, which says how long ago its sender began, and the later group learns of that.
//
// It does no I/O. LoadRounds owns it, and carries its notes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/task.h"

namespace simverbs::mesh {

// What the probes have shown of the nodes on a rail.
struct LoadPeers {
  std::vector<uint32_t> reached{};
  std::set<uint32_t> good{};
  Duration probe_time{};  // That of a typical one.
  Time wait_ends{};       // Until then a peer may be waiting for a late node.
  Duration row_time{};    // How long it may need for its rows after that.
};

class StartAgreement {
 public:
  struct Note {
    uint32_t to = 0;
    std::string text{};
  };

  void Begin(LoadPeers peers, Time now);
  // Notes may come before Begin. Any other text is ignored.
  void OnNote(uint32_t from, std::string_view text, Time now);
  // After Begin. It returns when it will next give up, unless a note comes first.
  Time Advance(Time now);

  bool has_notes() const { return !unsent_.empty(); }
  // The note must be sent at once, because its text counts from `now`.
  Note TakeNote(Time now);

  bool is_over() const { return stage_ == Stage::kAgreed || stage_ == Stage::kGivenUp; }
  // Nothing unless it has ended in agreement.
  std::optional<Time> start() const {
    return stage_ == Stage::kAgreed ? std::optional(start_) : std::nullopt;
  }
  // These two are for after an agreement.
  std::string NoteOfAFlow(Time now) const;
  // By how much some peer began before this NIC, at least.
  Duration lateness() const { return start_ - std::min(start_, first_start_of_a_peer_); }
  const LoadPeers& peers() const { return peers_; }

 private:
  enum class Stage { kAwaitingReadiness, kAwaitingProposals, kAgreed, kGivenUp };

  struct UnsentNote {
    uint32_t to = 0;
    std::optional<Time> start{};  // Nothing in a note that says "ready".
  };

  // When a peer that is alive will have probed its rows, at the latest.
  Time EndOfRows(Time now) const;
  void Propose(Time now);

  Stage stage_ = Stage::kAwaitingReadiness;
  LoadPeers peers_;
  Time start_{};
  Time gives_up_{};
  Time first_start_of_a_peer_ = kNever;
  std::set<uint32_t> ready_;
  std::map<uint32_t, Time> proposals_;  // By node.
  std::deque<UnsentNote> unsent_;
};

}  // namespace simverbs::mesh
