// The part of a run that is worth drawing, in bounded memory: the events around a mark, or the last
// ones if none is set. Give it to World::AddObserver, and use it on the world's thread.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "simverbs/sim/observer.h"

namespace simverbs::sim {

class Timeline final : public Observer {
 public:
  static constexpr size_t kMaxSteps = 120;
  static constexpr size_t kMaxFaults = 20;

  // A column of the diagram. A host that has none is left out.
  struct Lane {
    uint32_t host = 0;
    std::string name{};
  };

  // Centres the timeline on `now`, where it draws a band with the label. Only the first call
  // counts.
  void Mark(Time now, const std::string& label);

  // Has the first failed completion set that mark.
  void MarkFirstFailure() { marks_failure_ = true; }

  // A heading and a sequence diagram, for a page that has our style sheet; and such a page.
  std::string HtmlSection(std::span<const Lane> lanes) const;
  std::string HtmlPage(std::span<const Lane> lanes) const;
  // With `html` ahead of the diagram.
  std::string HtmlPage(std::span<const Lane> lanes, const std::string& html) const;

  void OnEvent(const Event& event) override;

 private:
  struct Step {
    Event event;
    bool is_mark = false;
  };

  void Add(Step step);
  std::string Figure(std::span<const Lane> lanes) const;

  std::deque<Step> steps_;
  std::vector<Event>
      faults_;  // The first time that each rule fired, which may lie outside the steps.
  bool marks_failure_ = false;
  bool marked_ = false;
  size_t since_mark_ = 0;
  uint64_t omitted_before_ = 0;
  uint64_t omitted_after_ = 0;
};

}  // namespace simverbs::sim
