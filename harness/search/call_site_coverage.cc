#include "search/call_site_coverage.h"

#include "run/run.h"
#include "search/landmarks.h"
#include "simverbs/faults/traits.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"
#include "simverbs/text/words.h"

namespace simverbs::harness {

namespace {

CallSite SiteOf(const channel::CallStack& stack, sim::Call call) {
  const std::string word(TraitsOf(call).word);
  for (const channel::NameSite::Frame& frame : stack) {
    if (!server::IsProgramsOwn(frame)) continue;
    const server::SourcePlace place = server::Locate(frame);
    if (place.is_from_a_header()) continue;
    const std::vector<std::string> functions = server::OwnFunctionsIn({&frame, 1}, 1);
    const size_t colon = place.line.rfind(':');
    return {EscapeBytes(place.line.empty() ? place.offset : place.line.substr(0, colon)),
            ParseInteger(place.line.substr(colon + 1)).value_or(0),
            functions.empty() ? "" : EscapeBytes(functions.front()), word};
  }
  // Its own threads have no frame of the program's.
  return {.file = "librdmacm", .call = word};
}

}  // namespace

std::string ToString(const CallSite& site) {
  return site.call + (site.function.empty() ? "" : " in " + site.function) + " at " + site.file +
         (site.line == 0 ? "" : ":" + std::to_string(site.line));
}

bool& CallSiteCounter::EntryFor(const channel::CallStack& stack, sim::Call call) {
  bool*& entry = entries_[{stack, call}];
  if (entry != nullptr) return *entry;
  entry = &coverage_[SiteOf(stack, call)];
  return *entry;
}

void CallSiteCounter::Add(const RunResult& run, const std::vector<sim::Rule>& fired) {
  for (const server::Landmark& event : run.course.landmarks) {
    if (event.trigger == sim::Trigger::kCall && !event.stack.empty() && !IsAtAWait(WhenOf(event)))
      EntryFor(event.stack, event.call);
  }
  for (const sim::Rule& rule : fired) {
    if (rule.effect != sim::Effect::kFail || IsAtAWait(rule)) continue;
    const channel::CallStack& stack = FiringOf(rule, run)->fired_in;
    // A create_id rule that has failed some later call has tried no call site of its own.
    if (const auto entry = entries_.find({stack, rule.call}); entry != entries_.end())
      *entry->second = true;
  }
}

}  // namespace simverbs::harness
