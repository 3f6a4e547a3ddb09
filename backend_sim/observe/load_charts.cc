#include "simverbs/observe/load_charts.h"

#include <algorithm>
#include <functional>
#include <numeric>

#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/html.h"

namespace simverbs::sim {
namespace {

constexpr double kChartWidth = 900;
constexpr double kPlotLeft = 90;
constexpr double kPlotRight = 660;
constexpr double kPlotTop = 14;
constexpr double kPlotBottom = 214;
constexpr double kLineOfLegend = 13;
constexpr size_t kColours = 8;
constexpr size_t kMostInLegend = 16;
constexpr size_t kMostFlowsDrawn = 64;
constexpr size_t kMostQueuesDrawn = 6;
constexpr size_t kMostPausesDrawn = 16;

// Null if there is no room for another.
template <typename Map>
typename Map::mapped_type* SeriesIn(Map& all, const typename Map::key_type& key) {
  if (all.size() == LoadCharts::kMaxSeries && !all.contains(key)) return nullptr;
  return &all[key];
}

// The largest first. Those that are 0 throughout are left out.
template <typename Map, typename Size>
std::vector<const typename Map::mapped_type*> Largest(const Map& all, size_t most, Size size) {
  std::vector<const typename Map::mapped_type*> chosen;
  for (const auto& [key, series] : all) {
    if (size(&series) != 0) chosen.push_back(&series);
  }
  std::ranges::stable_sort(chosen, std::greater(), size);
  chosen.resize(std::min(chosen.size(), most));
  return chosen;
}

std::string KilobytesText(double bytes) { return Format("%.0f KB", bytes / 1000); }

}  // namespace

// Gathering.

void LoadCharts::Observe(const Record& record) {
  if (const auto* arrived = std::get_if<record::PacketArrived>(&record.what)) {
    const Packet& packet = arrived->packet;
    if (packet.payload_bytes == 0 || packet.is_cm() || packet.is_cnp()) return;
    MakeRoomFor(record.time);
    if (Series* flow = SeriesIn(flows_, {packet.source, packet.source_qp, record.device}))
      flow->columns[ColumnOf(record.time)] += packet.payload_bytes;
  } else if (const auto* queued = std::get_if<record::QueueChanged>(&record.what)) {
    if (queued->bytes == 0 && !queues_.contains(queued->port.index)) return;
    Series* queue = SeriesIn(queues_, queued->port.index);
    if (queue == nullptr || queue->level == queued->bytes) return;
    MakeRoomFor(record.time);
    if (queue->name.empty()) queue->name = queued->port.text;
    CarryQueueOn(*queue, record.time);
    queue->level = queued->bytes;
  } else {
    const auto& [port, is_paused] = std::get<record::PauseChanged>(record.what);
    Series* pause = SeriesIn(pauses_, port.index);
    if (pause == nullptr) return;
    MakeRoomFor(record.time);
    if (pause->name.empty()) pause->name = port.text;
    CarryPauseOn(*pause, record.time);
    pause->level = is_paused ? 1 : 0;
  }
}

void LoadCharts::MakeRoomFor(Time time) {
  if (!start_) start_ = time;
  end_ = time;
  const auto halve = [](auto& all, auto join) {
    for (auto& [key, series] : all) {
      auto& columns = series.columns;
      for (size_t i = 0; i < kColumns; ++i)
        columns[i] = i < kColumns / 2 ? join(columns[2 * i], columns[2 * i + 1]) : 0;
    }
  };
  for (; ColumnOf(time) >= kColumns; width_ *= 2) {
    halve(flows_, std::plus());
    halve(pauses_, std::plus());
    halve(queues_, [](uint64_t one, uint64_t other) { return std::max(one, other); });
  }
}

void LoadCharts::CarryQueueOn(Series& queue, Time until) const {
  if (queue.level != 0) {
    for (size_t column = ColumnOf(queue.since); column <= ColumnOf(until); ++column)
      queue.columns[column] = std::max(queue.columns[column], queue.level);
  }
  queue.since = until;
}

void LoadCharts::CarryPauseOn(Series& pause, Time until) const {
  while (pause.level != 0 && pause.since < until) {
    const size_t column = ColumnOf(pause.since);
    const Time end = std::min(until, *start_ + width_ * static_cast<int64_t>(column + 1));
    pause.columns[column] += static_cast<uint64_t>((end - pause.since).count());
    pause.since = end;
  }
  pause.since = until;
}

// Drawing.

double LoadCharts::XOf(double column) const {
  return kPlotLeft + (kPlotRight - kPlotLeft) * column / static_cast<double>(ColumnOf(end_) + 1);
}

std::string LoadCharts::Plot(const char* label, const std::vector<const Series*>& series,
                             std::string (*text)(double), double scale) const {
  uint64_t top = 1;
  for (const Series* each : series) top = std::max(top, std::ranges::max(each->columns));
  const size_t columns = ColumnOf(end_) + 1;
  std::string svg =
      OpenSvg(kChartWidth, kPlotBottom + 26, label) +
      SvgLine(kPlotLeft, kPlotBottom, kPlotRight, kPlotBottom, "axis") +
      SvgLine(kPlotLeft, kPlotTop, kPlotLeft, kPlotBottom, "axis") +
      SvgText(kPlotLeft - 6, kPlotTop + 4, "end", "dim", text(static_cast<double>(top) * scale)) +
      SvgText(kPlotLeft - 6, kPlotBottom, "end", "dim", "0");
  for (int64_t quarter = 0; quarter <= 4; ++quarter) {
    svg += SvgText(kPlotLeft + (kPlotRight - kPlotLeft) * static_cast<double>(quarter) / 4,
                   kPlotBottom + 18, "middle", "dim",
                   TimeText(*start_ + width_ * static_cast<int64_t>(columns) * quarter / 4));
  }
  for (size_t nth = 0; nth < series.size(); ++nth) {
    const std::string colour = Format("c%zu", nth % kColours);
    svg += "\n<polyline class=\"line " + colour + "\" points=\"";
    for (size_t column = 0; column < columns; ++column) {
      const double share =
          static_cast<double>(series[nth]->columns[column]) / static_cast<double>(top);
      svg += Format("%.1f,%.1f ", XOf(static_cast<double>(column) + 0.5),
                    kPlotBottom - share * (kPlotBottom - kPlotTop));
    }
    svg += "\"><title>" + EscapeMarkup(series[nth]->name) + "</title></polyline>";
    if (nth < kMostInLegend)
      svg += SvgText(kPlotRight + 14, kPlotTop + kLineOfLegend * static_cast<double>(nth), "start",
                     colour.c_str(), series[nth]->name);
  }
  return svg + "</svg>\n";
}

// A column is as dark as the share of it that was paused.
std::string LoadCharts::PauseStrips(const std::vector<const Series*>& pauses) const {
  std::string svg =
      OpenSvg(kChartWidth, kLineOfLegend * static_cast<double>(pauses.size() + 1), "pauses");
  double y = 0;
  for (const Series* pause : pauses) {
    y += kLineOfLegend;
    svg += SvgText(kPlotRight + 14, y, "start", "dim", pause->name + " is paused");
    for (size_t column = 0; column <= ColumnOf(end_); ++column) {
      if (pause->columns[column] == 0) continue;
      const double share =
          static_cast<double>(pause->columns[column]) / static_cast<double>(width_.count());
      svg +=
          Format(R"(<rect x="%.1f" y="%.0f" width="%.1f" height="10" class="bad" opacity="%.2f"/>)",
                 XOf(static_cast<double>(column)), y - 9, XOf(1) - XOf(0), 0.2 + 0.8 * share);
    }
    svg += "\n";
  }
  return svg + "</svg>\n";
}

std::string LoadCharts::Html(const std::vector<std::string>& hosts, Time now) const {
  if (!start_) return "";
  LoadCharts whole = *this;
  // A pause that never ended is drawn for as long again as all that came before it.
  if (std::ranges::any_of(pauses_, [](const auto& pause) { return pause.second.level != 0; }))
    whole.MakeRoomFor(std::min(now, end_ + (end_ - *start_) + width_));
  for (auto& [port, queue] : whole.queues_) whole.CarryQueueOn(queue, whole.end_);
  for (auto& [port, pause] : whole.pauses_) whole.CarryPauseOn(pause, whole.end_);
  for (auto& [flow, series] : whole.flows_) {
    const auto& [sender, qp, receiver] = flow;
    series.name = Format("%s qp %u to %s", hosts[sender].c_str(), qp, hosts[receiver].c_str());
  }
  const auto sum = [](const Series* each) {
    return std::reduce(each->columns.begin(), each->columns.end());
  };
  const auto peak = [](const Series* each) { return std::ranges::max(each->columns); };

  const std::string column = TimeText(whole.width_);
  std::string html =
      "<h2>Flows</h2>\n" +
      Paragraph("dim", "The payload that arrived, as a mean over each " + column + ".");
  if (flows_.size() > kMostFlowsDrawn)
    html += Paragraph("dim", Format("Only the %zu largest flows are drawn.", kMostFlowsDrawn));
  html += whole.Plot("the rate of each flow", Largest(whole.flows_, kMostFlowsDrawn, sum), RateText,
                     8e9 / static_cast<double>(whole.width_.count()));
  html += "<h2>The busiest queues</h2>\n";
  const auto queues = Largest(whole.queues_, kMostQueuesDrawn, peak);
  if (queues.empty()) {
    html += Paragraph("dim", "No packet had to wait in a switch.");
  } else {
    html += Paragraph("dim", "The most that waited at a switch's port in each " + column + ".") +
            whole.Plot("the busiest queues", queues, KilobytesText, 1);
  }
  const auto pauses = Largest(whole.pauses_, kMostPausesDrawn, sum);
  return html +
         (pauses.empty() ? Paragraph("dim", "No port was paused.") : whole.PauseStrips(pauses));
}

}  // namespace simverbs::sim
