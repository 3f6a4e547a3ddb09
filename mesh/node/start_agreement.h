// How the NICs of a rail agree on when the load starts, with no coordinator and with clocks that
// may disagree. Each, once it has probed its rows, proposes a start a little ahead, and sends every
// peer a note of how far off that is. A NIC that has the proposals of all its good peers takes the
// latest. One that has bad peers lacks theirs, so it also asks the others which start they took.
//
// It does no I/O. LoadRounds owns it, and carries its notes.
#pragma once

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
  bool has_bad_ones = false;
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

  void Propose(LoadPeers peers, Time now);
  // Notes may come before Propose. Any other text is ignored.
  void OnNote(uint32_t from, std::string_view text, Time now);
  // After Propose. It returns when it will next give up, unless a note comes first.
  Time Advance(Time now);

  bool has_notes() const { return !unsent_.empty(); }
  // The note must be sent at once, because its text counts from `now`.
  Note TakeNote(Time now);

  bool is_over() const { return stage_ == Stage::kAgreed || stage_ == Stage::kGivenUp; }
  // Nothing unless it has ended in agreement.
  std::optional<Time> start() const {
    return stage_ == Stage::kAgreed ? std::optional(start_) : std::nullopt;
  }
  const LoadPeers& peers() const { return peers_; }

 private:
  enum class Stage { kGathering, kConfirming, kAgreed, kGivenUp };

  struct UnsentNote {
    uint32_t to = 0;
    std::string_view opening{};
    Time start{};
  };

  bool HasAllProposals() const;
  bool HasEnoughAnswers() const;
  void TakeLatestOf(const std::map<uint32_t, Time>& starts);
  void AnswerQuestions();

  Stage stage_ = Stage::kGathering;
  LoadPeers peers_;
  Time start_{};
  Time gives_up_{};
  // By node, the starts that the peers have proposed, and those that they have then taken.
  std::map<uint32_t, Time> proposed_;
  std::map<uint32_t, Time> taken_;
  std::set<uint32_t> askers_;          // The peers that have yet to be told which start we take.
  std::set<uint32_t> fully_informed_;  // The peers that hear from everyone.
  std::deque<UnsentNote> unsent_;
};

}  // namespace simverbs::mesh
