// The merged report as one page: the suspects, and then a heat map for each rail.
#include <algorithm>
#include <ostream>
#include <string>
#include <vector>

#include "absl/strings/str_format.h"
#include "mesh/heat_map.h"
#include "mesh/verdict.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/html.h"

namespace simverbs::tools::rping {
namespace {

constexpr size_t kMostSuspects = 200;
constexpr size_t kMostLines = 200;

std::string Card(const mesh::Suspect& suspect) {
  const bool fails = suspect.worst >= mesh::PairState::kMissedLimit;
  std::string html = absl::StrFormat(R"(<div class="end suspect"><h3 class="%s">%s</h3>)",
                                     fails ? "bad" : "fault", EscapeMarkup(suspect.title)) +
                     Paragraph("", suspect.why);
  for (const std::string& line : suspect.evidence) html += Paragraph("dim", line);
  return html + Paragraph("", "Check: " + suspect.advice) + "</div>\n";
}

std::string Paragraphs(const char* style, const std::vector<std::string>& lines) {
  std::string html;
  for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i)
    html += Paragraph(style, lines[i]);
  if (lines.size() > kMostLines)
    html += Paragraph(
        "dim", "and " + Count(lines.size() - kMostLines, "more line") + ", which --json has");
  return html;
}

std::string CountersSection(const mesh::Table& table) {
  std::vector<std::string> lines;
  for (const auto& [nic, port] : table.ports()) {
    if (port.counters.moved.empty()) continue;
    lines.push_back(absl::StrFormat("%s rail %u, %s: %s", table.node(nic.node).name, nic.rail,
                                    port.counters.device, port.counters.Describe()));
  }
  if (lines.empty()) return "";
  return "<h2>Counters</h2>\n<details><summary>Those that mean trouble moved on " +
         Count(lines.size(), "port") + ".</summary>\n" +
         Paragraph(
             "",
             "They count all of a port's traffic, and a healthy port retransmits to a bad peer.") +
         Paragraphs("dim", lines) + "</details>\n";
}

}  // namespace

void WriteHtml(const MeshVerdict& verdict, std::ostream& out) {
  std::string html = HeatMapStyle() + VerdictHeading("The mesh", verdict.passed()) +
                     Paragraphs("", verdict.Totals()) + Paragraphs("bad", verdict.problems) +
                     Paragraphs("fault", verdict.warnings);
  html += verdict.suspects.empty() ? Paragraph("", "There is no suspect.") : "<h2>Suspects</h2>\n";
  for (size_t i = 0; i < std::min(verdict.suspects.size(), kMostSuspects); ++i)
    html += Card(verdict.suspects[i]);
  if (verdict.suspects.size() > kMostSuspects)
    html +=
        Paragraph("dim", "and " + Count(verdict.suspects.size() - kMostSuspects, "more suspect") +
                             ", which --json has");
  html += HeatMaps(verdict.table, verdict.suspects) + CountersSection(verdict.table);
  out << Page(verdict.passed() ? "The mesh passed" : "The mesh failed", html);
}

}  // namespace simverbs::tools::rping
