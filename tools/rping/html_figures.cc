#include <algorithm>
#include <cmath>

#include "absl/strings/str_format.h"
#include "tools/output/text.h"
#include "tools/rping/html.h"

namespace simverbs::tools::rping {
namespace {

using Step = sim::Timeline::Step;

constexpr double kWidth = 900;
constexpr double kClientX = 330;
constexpr double kServerX = 650;
constexpr double kRow = 19;
// The plots' frame.
constexpr double kLeft = 90;
constexpr double kRight = 860;
constexpr double kTop = 14;
constexpr double kBottom = 190;

std::string OpenSvg(double height, const char* label) {
  return absl::StrFormat("<svg viewBox=\"0 0 %.0f %.0f\" role=\"img\" aria-label=\"%s\">\n", kWidth,
                         height, label);
}

std::string Label(double x, double y, const char* anchor, const char* style,
                  const std::string& text) {
  return absl::StrFormat(R"(<text x="%.1f" y="%.1f" text-anchor="%s" class="%s">%s</text>)", x, y,
                         anchor, style, EscapeMarkup(text));
}

std::string Line(double x1, double y1, double x2, double y2, const char* style) {
  return absl::StrFormat(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" class="%s"/>)", x1, y1,
                         x2, y2, style);
}

std::string DrawStep(const Step& step, bool client, double y) {
  const double own = client ? kClientX : kServerX;
  const double inward = client ? 1 : -1;
  const double middle = (kClientX + kServerX) / 2;
  if (step.kind == Step::kPacket) {
    const double far = client ? kServerX : kClientX;
    return Label(middle, y - 1, "middle", "", step.label) + Line(own, y + 3, far, y + 3, "wire") +
           absl::StrFormat(R"(<path d="M%.0f %.0fl%.0f -4v8z" class="wire"/>)", far, y + 3,
                           -8 * inward);
  }
  if (step.kind == Step::kLostPacket) {
    const double far = middle + 135 * inward;
    return Label(middle, y - 1, "middle", "bad", step.label) +
           Line(own, y + 3, far, y + 3, "lost") +
           Label(far + 6 * inward, y + 7, "middle", "bad", "\u2715");
  }
  if (step.kind == Step::kFault || step.kind == Step::kMark) {
    const char* style = step.kind == Step::kFault ? "fault" : "bad";
    const std::string text = step.kind == Step::kFault
                                 ? "FAULT " + step.label
                                 : (client ? "client ends: " : "server ends: ") + step.label;
    return absl::StrFormat(R"(<rect x="0" y="%.0f" width="%.0f" height="%.0f" class="band %s"/>)",
                           y - 13, kWidth, kRow, style) +
           Label(middle, y + 1, "middle", style, text);
  }
  const char* style = step.kind == Step::kError        ? "bad"
                      : step.kind == Step::kCompletion ? "good"
                      : step.kind == Step::kEvent      ? "dim"
                                                       : "";
  return absl::StrFormat(R"(<circle cx="%.0f" cy="%.0f" r="3" class="%s"/>)", own, y - 3, style) +
         Label(own - 10 * inward, y + 1, client ? "end" : "start", style, step.label);
}

// Maps [least, most] onto the plot's width, by logarithm.
struct LogAxis {
  double Share(double value) const {
    return most > least ? std::clamp(std::log(value / least) / std::log(most / least), 0.0, 1.0)
                        : 0.5;
  }
  double X(double value) const { return kLeft + Share(value) * (kRight - kLeft); }
  double ValueAt(double share) const { return least * std::pow(most / least, share); }

  double least;
  double most;
};

template <typename Text>
std::string Frame(const LogAxis& axis, const std::string& top_label, Text text) {
  std::string svg = Line(kLeft, kBottom, kRight, kBottom, "axis") +
                    Line(kLeft, kTop, kLeft, kBottom, "axis") +
                    Label(kLeft - 6, kTop + 4, "end", "dim", top_label) +
                    Label(kLeft - 6, kBottom, "end", "dim", "0");
  for (const double share : {0.0, 0.25, 0.5, 0.75, 1.0})
    svg += Label(kLeft + share * (kRight - kLeft), kBottom + 18, "middle", "dim",
                 text(axis.ValueAt(share)));
  return svg + "\n";
}

}  // namespace

std::string SequenceFigure(const Diagram& diagram) {
  const auto& steps = diagram.timeline.steps();
  const double height = kRow * static_cast<double>(steps.size() + 2);
  std::string svg =
      OpenSvg(height, "sequence diagram") + Label(kClientX, 14, "middle", "", "client") +
      Label(kServerX, 14, "middle", "", "server") + Line(kClientX, 20, kClientX, height, "axis") +
      Line(kServerX, 20, kServerX, height, "axis");
  double y = kRow;
  for (const Step& step : steps) {
    y += kRow;
    svg += "<g><title>" + EscapeMarkup(step.detail) + "</title>" +
           Label(112, y + 1, "end", "dim", absl::StrFormat("%.3f us", Microseconds(step.time))) +
           DrawStep(step, step.host == diagram.client_host, y) + "</g>\n";
  }
  return svg + "</svg>\n";
}

std::string HistogramFigure(const protocol::Histogram& latency) {
  const std::vector<protocol::Histogram::Bucket> buckets = latency.Buckets();
  const auto ns = [](Duration time) {
    return static_cast<double>(std::max<int64_t>(time.count(), 1));
  };
  const LogAxis axis{ns(buckets.front().from) * 0.95, ns(buckets.back().to) * 1.05};
  const uint64_t tallest = std::ranges::max(buckets, {}, &protocol::Histogram::Bucket::count).count;
  std::string svg = OpenSvg(kBottom + 26, "latency histogram") +
                    Frame(axis, absl::StrFormat("count %u", tallest),
                          [](double value) { return TimeText(Duration(std::llround(value))); });
  for (const auto& [from, to, count] : buckets) {
    // At least two pixels each way, so that one outlier among millions still shows.
    const double height =
        std::max(2.0, (kBottom - kTop) * static_cast<double>(count) / static_cast<double>(tallest));
    absl::StrAppendFormat(&svg,
                          "<rect x=\"%.1f\" y=\"%.1f\" width=\"%.1f\" height=\"%.1f\" "
                          "class=\"wire\"><title>%s to %s: %u</title></rect>\n",
                          axis.X(ns(from)), kBottom - height,
                          std::max(2.0, axis.X(ns(to)) - axis.X(ns(from)) - 2), height,
                          TimeText(from), TimeText(to), count);
  }
  return svg + "</svg>\n";
}

std::string SweepFigure(std::span<const SizeResult> sizes) {
  const auto mean = [](const SizeResult& row) {
    return row.passed() ? row.sum / static_cast<int64_t>(row.pings) : Duration::zero();
  };
  const Duration slowest = std::max(mean(std::ranges::max(sizes, {}, mean)), Duration(1));
  const LogAxis axis{static_cast<double>(sizes.front().size),
                     static_cast<double>(sizes.back().size)};
  std::string svg =
      OpenSvg(kBottom + 26, "round trip by size") +
      Frame(axis, TimeText(slowest), [](double value) { return absl::StrFormat("%.0f B", value); });
  std::string points;
  for (const SizeResult& row : sizes) {
    const double x = axis.X(row.size);
    const double y = kBottom - (kBottom - kTop) * Microseconds(mean(row)) / Microseconds(slowest);
    if (row.failed())
      svg += absl::StrFormat("<g><title>%u bytes fail</title>%s</g>\n", row.size,
                             Label(x, kBottom - 4, "middle", "bad", "\u2715"));
    if (!row.passed()) continue;
    absl::StrAppendFormat(&points, "%.1f,%.1f ", x, y);
    absl::StrAppendFormat(&svg,
                          "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2\" class=\"wire\"><title>%u bytes: "
                          "%s</title></circle>\n",
                          x, y, row.size, TimeText(mean(row)));
  }
  return svg + R"(<polyline class="curve" points=")" + points + "\"/></svg>\n";
}

}  // namespace simverbs::tools::rping
