#include "simverbs/sim/timeline.h"

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/html.h"

namespace simverbs::sim {
namespace {

constexpr double kFigureWidth = 900;
constexpr double kRowHeight = 19;

bool IsDrawn(Event::Kind kind) {
  return kind != Event::Kind::kUnsignalledSuccess && kind != Event::Kind::kPacketArrived &&
         kind != Event::Kind::kQpState && kind != Event::Kind::kMisuse &&
         kind != Event::Kind::kPacketMarked && kind != Event::Kind::kPauseFrame;
}

// Where each lane stands. Two leave room for labels on their outer sides.
class Columns {
 public:
  explicit Columns(std::span<const Timeline::Lane> lanes) : lanes_(lanes) {}

  double XAt(size_t column) const {
    const double right = lanes_.size() == 2 ? 650 : 720;
    const double gaps = static_cast<double>(std::max<size_t>(lanes_.size(), 2) - 1);
    return kLeft + (right - kLeft) * static_cast<double>(column) / gaps;
  }

  std::optional<double> XOf(std::optional<uint32_t> host) const {
    for (size_t column = 0; column < lanes_.size(); ++column) {
      if (lanes_[column].host == host) return XAt(column);
    }
    return std::nullopt;
  }

  static constexpr double kLeft = 330;

 private:
  std::span<const Timeline::Lane> lanes_;
};

std::string DrawBand(double y, const char* style, const std::string& text) {
  return Format(R"(<rect x="0" y="%.0f" width="%.0f" height="%.0f" class="band %s"/>)", y - 13,
                kFigureWidth, kRowHeight, style) +
         SvgText(490, y + 1, "middle", style, text);
}

std::string DrawPacket(const Event& event, double from, std::optional<double> destination,
                       double y) {
  // One that stays on its host, or goes to none that is drawn, gets a stub.
  double to = destination.value_or(from);
  if (to == from) to = from + 160;
  const double forward = to > from ? 1 : -1;
  const double middle = (from + to) / 2;
  if (event.kind == Event::Kind::kPacketLost) {
    const double end = to - 25 * forward;
    return SvgText(middle, y - 1, "middle", "bad", event.label) +
           SvgLine(from, y + 3, end, y + 3, "lost") +
           SvgText(end + 6 * forward, y + 7, "middle", "bad", "\u2715");
  }
  return SvgText(middle, y - 1, "middle", "", event.label) +
         SvgLine(from, y + 3, to, y + 3, "wire") +
         Format(R"(<path d="M%.0f %.0fl%.0f -4v8z" class="wire"/>)", to, y + 3, -8 * forward);
}

const char* StyleOf(Event::Kind kind) {
  switch (kind) {
    case Event::Kind::kFailedCompletion: return "bad";
    case Event::Kind::kCompletion: return "good";
    case Event::Kind::kPost: return "";
    default: return "dim";
  }
}

std::string Draw(const Event& event, const Columns& columns, double y) {
  if (event.kind == Event::Kind::kFault) return DrawBand(y, "fault", "FAULT " + event.label);
  if (event.kind == Event::Kind::kPfcDeadlock) return DrawBand(y, "bad", "a cycle of pauses");
  const std::optional<double> x = columns.XOf(event.host);
  if (!x) return "";
  if (event.kind == Event::Kind::kPacketSent || event.kind == Event::Kind::kPacketLost)
    return DrawPacket(event, *x, columns.XOf(event.destination), y);
  const char* style = StyleOf(event.kind);
  const bool leftmost = *x == Columns::kLeft;
  return Format(R"(<circle cx="%.0f" cy="%.0f" r="3" class="%s"/>)", *x, y - 3, style) +
         SvgText(*x + (leftmost ? -10 : 10), y + 1, leftmost ? "end" : "start", style, event.label);
}

}  // namespace

void Timeline::Add(Step step) {
  if (marked_ && ++since_mark_ > kMaxSteps / 2 && steps_.size() == kMaxSteps) {
    ++omitted_after_;
    return;
  }
  if (steps_.size() == kMaxSteps) {
    steps_.pop_front();
    ++omitted_before_;
  }
  steps_.push_back(std::move(step));
}

void Timeline::Mark(Time now, const std::string& label) {
  if (marked_) return;
  Add({.event = {.time = now, .label = label, .text = label}, .is_mark = true});
  marked_ = true;
}

void Timeline::OnEvent(const Event& event) {
  if (!IsDrawn(event.kind)) return;
  if (event.kind == Event::Kind::kFault && faults_.size() < kMaxFaults &&
      std::ranges::count(faults_, event.label, &Event::label) == 0)
    faults_.push_back(event);
  // A packet that was drawn as it left becomes a lost one in place.
  for (auto step = steps_.rbegin(); event.kind == Event::Kind::kPacketLost && step != steps_.rend();
       ++step) {
    if (step->event.kind != Event::Kind::kPacketSent || step->event.packet != event.packet)
      continue;
    step->event.kind = event.kind;
    step->event.text = event.text;
    return;
  }
  Add({event});
  if (marks_failure_ && event.kind == Event::Kind::kFailedCompletion)
    Mark(event.time, "the first failed completion");
}

std::string Timeline::Figure(std::span<const Lane> lanes) const {
  const Columns columns(lanes);
  const double height = kRowHeight * static_cast<double>(steps_.size() + 2);
  std::string svg = OpenSvg(kFigureWidth, height, "sequence diagram");
  for (size_t column = 0; column < lanes.size(); ++column) {
    const double x = columns.XAt(column);
    svg += SvgText(x, 14, "middle", "", lanes[column].name) + SvgLine(x, 20, x, height, "axis");
  }
  double y = kRowHeight;
  for (const auto& [event, is_mark] : steps_) {
    y += kRowHeight;
    svg += "<g><title>" + EscapeMarkup(event.text) + "</title>" +
           SvgText(112, y + 1, "end", "dim", Format("%.3f us", Microseconds(event.time))) +
           (is_mark ? DrawBand(y, "bad", event.label) : Draw(event, columns, y)) + "</g>\n";
  }
  return svg + "</svg>\n";
}

std::string Timeline::HtmlSection(std::span<const Lane> lanes) const {
  std::string html = "<h2>Sequence</h2>\n";
  for (const Event& fault : faults_)
    html += Paragraph("fault", "First fired at " + TimeText(fault.time) + ": " + fault.label);
  if (omitted_before_ != 0)
    html += Paragraph("dim", std::to_string(omitted_before_) + " earlier events are left out.");
  html += Figure(lanes);
  if (omitted_after_ != 0)
    html += Paragraph("dim", std::to_string(omitted_after_) + " later events are left out.");
  return html;
}

std::string Timeline::HtmlPage(std::span<const Lane> lanes) const { return HtmlPage(lanes, ""); }

std::string Timeline::HtmlPage(std::span<const Lane> lanes, const std::string& html) const {
  return Page("A simulated run", "<h1>A simulated run</h1>\n" +
                                     Paragraph("dim", "All times are modelled.") + html +
                                     HtmlSection(lanes));
}

}  // namespace simverbs::sim
