#include "search/story.h"

#include <algorithm>
#include <span>

#include "run/run.h"
#include "search/landmarks.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "verdict/verdict.h"

namespace simverbs::harness {
namespace {

using server::Landmark;

// ", in setup at server.c:40, from main at server.c:90".
std::string Where(const channel::CallStack& stack) {
  constexpr size_t kMostCallers = 3;
  std::string text;
  size_t callers = 0;
  for (const channel::NameSite::Frame& frame : stack) {
    if (!server::IsProgramsOwn(frame) || callers == kMostCallers) continue;
    const server::SourcePlace place = server::Locate(frame);
    if (place.is_from_a_header()) continue;
    const std::vector<std::string> names = server::OwnFunctionsIn({&frame, 1}, 1);
    text += (callers++ == 0 ? ", in " : ", from ") + (names.empty() ? place.offset : names.front());
    if (!place.line.empty()) text += " at " + place.line;
    if (place.function == "main") break;
  }
  return text;
}

void TellFaults(const RunResult& run, std::span<const sim::Rule> fired,
                std::vector<std::string>& lines) {
  constexpr size_t kMostFaults = 3;
  std::vector<channel::FiredRule> faults;
  for (const sim::Rule& rule : fired) faults.push_back(*FiringOf(rule, run));
  std::ranges::stable_sort(faults, {}, &channel::FiredRule::first_at);
  for (const channel::FiredRule& fault :
       std::span(faults).first(std::min(faults.size(), kMostFaults)))
    lines.push_back((lines.empty() ? "the fault: " : "a later fault: ") + fault.rule +
                    Where(fault.fired_in));
  if (faults.size() > kMostFaults)
    lines.push_back("and " + Count(faults.size() - kMostFaults, "more fault"));
}

// News differs unless the run without faults has it too. That of a teardown may come at any point,
// but a disconnect that cuts the work short does differ.
std::string FirstOtherNews(const server::Course& usual, const server::Course& course) {
  for (const Landmark& news : course.landmarks) {
    if (news.kind != Landmark::Kind::kNews || !news.is_after_a_fault) continue;
    const bool is_usual = std::ranges::any_of(usual.landmarks, [&](const Landmark& other) {
      return other.detail == news.detail && other.host == news.host && other.nth <= news.nth;
    });
    if (!is_usual) return news.host + " got " + news.detail;
  }
  return "";
}

// The first call of `course` from a place that `other` never reaches; or null.
const Landmark* FirstCallNotIn(const server::Course& other, const server::Course& course) {
  KnownLandmarks known;
  for (const Landmark& landmark : other.landmarks) known.AddPlace(landmark);
  const auto call = std::ranges::find_if(course.landmarks, [&](const Landmark& landmark) {
    return landmark.kind == Landmark::Kind::kCall && !known.HasPlace(landmark);
  });
  return call != course.landmarks.end() ? &*call : nullptr;
}

// "host1 posted 4 send requests in place of 3"; or empty.
std::string SurplusOfEventsOn(const std::string& host, const server::Course& usual,
                              const server::Course& course) {
  for (const server::EventCount& each : course.events) {
    const uint64_t usual_count =
        CountOf({.trigger = each.trigger, .host = each.host, .call = each.call}, usual);
    if (each.host != host || TraitsOf(each.trigger).subject == sim::Subject::kPacket ||
        each.count <= usual_count)
      continue;
    const bool is_a_call = each.trigger == sim::Trigger::kCall;
    const std::string noun = is_a_call ? std::string(TraitsOf(each.call).word) + " call"
                                       : std::string(TraitsOf(each.trigger).word) + " request";
    return each.host + (is_a_call ? " made " : " posted ") + Count(each.count, noun.c_str()) +
           " in place of " + std::to_string(usual_count);
  }
  return "";
}

void TellDifferences(const server::Course& usual, const server::Course& course,
                     const sim::Rule& fault, bool has_stopped_short,
                     std::vector<std::string>& lines) {
  std::vector<std::string> differences;
  const bool makes_late =
      fault.effect == sim::Effect::kStall || fault.effect == sim::Effect::kPause;
  if (makes_late && !course.timeouts.empty() && course.timeouts.front() < fault.duration) {
    differences.push_back("a wait ran out, " + TimeText(course.timeouts.front()) +
                          " after the fault");
  } else if (const std::string news = FirstOtherNews(usual, course); !news.empty()) {
    differences.push_back(news);
  }
  if (const Landmark* added = FirstCallNotIn(usual, course)) {
    differences.push_back(added->host + " made a call that it does not make without faults" +
                          Where(added->stack));
  } else if (const Landmark* missing =
                 has_stopped_short ? FirstCallNotIn(course, usual) : nullptr) {
    differences.push_back(missing->host + " never came to its call" + Where(missing->stack));
  }
  if (differences.empty()) {
    const std::string surplus = SurplusOfEventsOn(fault.host, usual, course);
    differences.push_back(surplus.empty() ? "no new call, error or event followed the fault"
                                          : surplus);
  }
  lines.push_back("the first difference: " + differences.front());
  if (differences.size() > 1) lines.push_back("and in the code: " + differences.back());
}

}  // namespace

std::vector<std::string> TellStory(const Norm& norm, const RunResult& run,
                                   const search::Judgement& judgement) {
  std::vector<std::string> lines;
  if (judgement.fired.empty()) return lines;
  TellFaults(run, judgement.fired, lines);
  const sim::ViolationKind kind = judgement.violation->kind;
  TellDifferences(norm.course, run.course, judgement.fired.front(),
                  kind == sim::ViolationKind::kHang || kind == sim::ViolationKind::kIgnoredFailure,
                  lines);
  for (const ProcessEnd& server : run.servers) {
    if (server.failed() && kind != sim::ViolationKind::kCrash)
      lines.push_back("meanwhile: the server on " + server.host + " " + HowItEnded(server));
  }
  for (std::string& line : lines) line = EscapeBytes(line);
  lines.push_back("the failure: " + judgement.violation->message);
  return lines;
}

}  // namespace simverbs::harness
