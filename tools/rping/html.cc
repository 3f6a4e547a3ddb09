#include "tools/rping/html.h"

#include "absl/strings/str_format.h"
#include "tools/output/text.h"
#include "tools/rping/summary.h"

namespace simverbs::tools::rping {
namespace {

constexpr char kHead[] = R"(<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width,initial-scale=1">
<style>
:root{color-scheme:light dark;--bg:#fff;--ink:#1c2128;--dim:#59636e;--line:#d1d9e0;--card:#f6f8fa;
--good:#1a7f37;--bad:#cf222e;--fault:#9a6700;--wire:#0969da}
@media(prefers-color-scheme:dark){:root{--bg:#0d1117;--ink:#e6edf3;--dim:#9198a1;--line:#3d444d;
--card:#151b23;--good:#3fb950;--bad:#ff7b72;--fault:#e3b341;--wire:#58a6ff}}
body{background:var(--bg);color:var(--ink);font:15px/1.45 system-ui,sans-serif;max-width:920px;
margin:24px auto;padding:0 16px}
h1{font-size:24px;margin:0}h2{font-size:17px;margin:26px 0 4px}h3{font-size:15px;margin:0 0 4px}
p{margin:4px 0;overflow-wrap:anywhere}pre{margin:4px 0;overflow-x:auto}
.ends{display:grid;grid-template-columns:repeat(auto-fit,minmax(300px,1fr));gap:12px;margin-top:12px}
.end{background:var(--card);border:1px solid var(--line);border-radius:8px;padding:10px 14px}
.good{color:var(--good);fill:var(--good)}.bad{color:var(--bad);fill:var(--bad)}
.dim{color:var(--dim);fill:var(--dim);font-size:13px}.fault{color:var(--fault);fill:var(--fault)}
svg{width:100%;height:auto;font:12px ui-monospace,monospace;fill:var(--ink)}svg .dim{font-size:11px}
.axis{stroke:var(--line)}.wire{stroke:var(--wire);fill:var(--wire)}.curve{stroke:var(--wire);fill:none}
.lost{stroke:var(--bad);stroke-dasharray:4 3}.band{opacity:.14}
</style>
)";

std::string Paragraph(const char* style, const std::string& text) {
  return text.empty() ? "" : absl::StrFormat("<p class=\"%s\">%s</p>\n", style, EscapeMarkup(text));
}

std::string EndCard(const EndResult& end, bool simulated) {
  const protocol::Ending& ending = end.total.ending;
  std::string card =
      absl::StrFormat(R"(<div class="end"><h3>%s: <span class="%s">%s</span> %s</h3>)",
                      std::string(Name(end.total.role)), end.total.ok() ? "good" : "bad",
                      std::string(Name(ending.outcome)),
                      ending.phase.empty() ? "" : "(" + EscapeMarkup(ending.phase) + ")");
  if (!end.total.ok())
    card += Paragraph("", ending.message) + Paragraph("", ending.advice) +
            Paragraph("dim", ending.detail);
  if (!ending.route.empty()) card += "<pre>" + EscapeMarkup(ending.route) + "</pre>";
  for (const std::string& line : SummaryLines(end, simulated)) card += Paragraph("dim", line);
  return card + "</div>\n";
}

std::string SequenceSection(const Diagram& diagram) {
  const sim::Timeline& timeline = diagram.timeline;
  std::string html = "<h2>Sequence</h2>\n";
  for (const sim::Timeline::Step& fault : timeline.faults())
    html += Paragraph("fault", "First fired at " + TimeText(fault.time) + ": " + fault.label);
  if (timeline.omitted_before() != 0)
    html += Paragraph(
        "dim", absl::StrFormat("%u earlier events are left out.", timeline.omitted_before()));
  html += SequenceFigure(diagram);
  if (timeline.omitted_after() != 0)
    html += Paragraph("dim",
                      absl::StrFormat("%u later events are left out.", timeline.omitted_after()));
  return html;
}

}  // namespace

std::string HtmlPage(const Result& result, const Diagram& diagram) {
  const bool passed = result.ExitStatus() == kPassed;
  std::string html = kHead + absl::StrFormat(
                                 "<title>rping %1$s</title></head><body>\n<h1>rping <span "
                                 "class=\"%2$s\">%1$s</span></h1>\n",
                                 passed ? "passed" : "failed", passed ? "good" : "bad");
  html += Paragraph(
      "dim",
      result.simulated
          ? absl::StrFormat("On the simulator, with seed %u. All times are modelled.", result.seed)
          : "On the ibverbs backend.");
  for (const std::string& problem : result.problems) html += Paragraph("bad", problem);
  for (const std::string& warning : Warnings(result)) html += Paragraph("fault", warning);
  html += "<div class=\"ends\">\n";
  for (auto end = result.ends.rbegin(); end != result.ends.rend(); ++end) {
    if (end->end.shown || !end->total.ok()) html += EndCard(*end, result.simulated);
  }
  html += "</div>\n";
  if (!result.sizes.empty())
    html += "<h2>Round trip by size</h2>\n" + Paragraph("", SweepVerdict(result)) +
            SweepFigure(result.sizes);
  if (result.simulated) html += SequenceSection(diagram);
  for (const EndResult& end : result.ends) {
    if (end.latency.count() == 0) continue;
    html +=
        absl::StrFormat("<h2>Latency histogram: %s, %s</h2>\n", std::string(Name(end.total.role)),
                        std::string(LatencyLabel(end.total.mode))) +
        HistogramFigure(end.latency);
  }
  return html + "</body></html>\n";
}

}  // namespace simverbs::tools::rping
