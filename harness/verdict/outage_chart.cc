#include "verdict/outage_chart.h"

#include <algorithm>
#include <vector>

#include "simverbs/faults/traits.h"
#include "simverbs/harness/request.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/html.h"

namespace simverbs::harness {
namespace {

constexpr double kWidthOfChart = 900;
constexpr double kRightOfBars = 880;
constexpr double kHeightOfRow = 24;
constexpr double kWidthOfLetter = 7.3;
constexpr double kNarrowestBar = 2;
constexpr int kStepsOfAxis = 4;
constexpr size_t kMostOutagesListed = 50;

struct TimeAxis {
  double XOf(Time time) const {
    return left + (kRightOfBars - left) * Microseconds(std::min(time, end)) / Microseconds(end);
  }

  double left = 0;
  Time end{};
};

// "store: reboot from 1.204 s to 6.204 s".
std::string Describe(const channel::Outage& outage) {
  return outage.host + ": " + std::string(Name(outage.effect)) + " from " + TimeText(outage.from) +
         (outage.until ? " to " + TimeText(*outage.until) : " on");
}

std::string Bar(double left, double right, double top, const char* style, const std::string& tip) {
  return Format(R"(<rect x="%.1f" y="%.0f" width="%.1f" height="16" class="%s"><title>)", left, top,
                std::max(right - left, kNarrowestBar), style) +
         EscapeMarkup(tip) + "</title></rect>";
}

std::string Row(const std::string& host, const std::vector<channel::Outage>& outages,
                const TimeAxis& axis, double top) {
  std::string svg = SvgText(axis.left - 8, top + 12, "end", "", host) +
                    Bar(axis.left, kRightOfBars, top, "good band", host + ": up");
  for (const channel::Outage& outage : outages) {
    if (HostOf(outage.host) != host) continue;
    svg += Bar(axis.XOf(outage.from), axis.XOf(outage.until.value_or(axis.end)), top,
               EndsProcesses(outage.effect) ? "bad" : "fault", Describe(outage));
  }
  return svg + "\n";
}

}  // namespace

std::string OutageChart(const channel::Snapshot& fabric, Time end) {
  const std::vector<channel::Outage>& outages = fabric.outages;
  if (outages.empty()) return "";
  std::vector<std::string> hosts;
  for (const channel::HostStatus& device : fabric.hosts) {
    if (device.host == hosts.size()) hosts.push_back(HostOf(device.name));
  }
  TimeAxis axis{.end = std::max(end, Time(1))};
  for (const channel::Outage& outage : outages)
    axis.end = std::max(axis.end, outage.until.value_or(outage.from));
  for (const std::string& host : hosts)
    axis.left = std::max(axis.left, kWidthOfLetter * static_cast<double>(host.size() + 2));

  const double bottom = kHeightOfRow * static_cast<double>(hosts.size());
  std::string html =
      "<h2>Outages</h2>\n" +
      Paragraph("dim",
                "A host is red while its processes are gone, and amber during any other outage. "
                "Times count from the first verb, packet or --inject, as those of rules do.") +
      OpenSvg(kWidthOfChart, bottom + kHeightOfRow, "When each host was down");
  for (int step = 0; step <= kStepsOfAxis; ++step) {
    const Time time = axis.end / kStepsOfAxis * step;
    const char* anchor = step == 0 ? "start" : step == kStepsOfAxis ? "end" : "middle";
    html += SvgLine(axis.XOf(time), 0, axis.XOf(time), bottom, "axis") +
            SvgText(axis.XOf(time), bottom + 14, anchor, "dim", TimeText(time)) + "\n";
  }
  for (size_t row = 0; row < hosts.size(); ++row)
    html += Row(hosts[row], outages, axis, kHeightOfRow * static_cast<double>(row) + 4);
  html += "</svg>\n";
  for (size_t i = 0; i < std::min(outages.size(), kMostOutagesListed); ++i)
    html += Paragraph("", Describe(outages[i]));
  if (outages.size() > kMostOutagesListed)
    html += Paragraph("dim", "And " + Count(outages.size() - kMostOutagesListed, "other") + ".");
  return html;
}

}  // namespace simverbs::harness
