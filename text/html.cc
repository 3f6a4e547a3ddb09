#include "simverbs/text/html.h"

#include <string>

#include "simverbs/text/display.h"
#include "simverbs/text/format.h"

namespace simverbs {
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
.c0{--c:#0072b2}.c1{--c:#d55e00}.c2{--c:#009e73}.c3{--c:#cc79a7}.c4{--c:#b8860b}.c5{--c:#56b4e9}
.c6{--c:#8a63d2}.c7{--c:#888}.line{stroke:var(--c);fill:none}text[class^=c]{fill:var(--c);font-size:11px}
</style>
)";

}  // namespace

std::string Page(const std::string& title, const std::string& body) {
  return kHead + ("<title>" + EscapeMarkup(title)) + "</title></head><body>\n" + body +
         "</body></html>\n";
}

std::string Paragraph(const char* style, const std::string& text) {
  return text.empty() ? "" : Format(R"(<p class="%s">)", style) + EscapeMarkup(text) + "</p>\n";
}

std::string VerdictHeading(const std::string& subject, bool passed) {
  return "<h1>" + EscapeMarkup(subject) +
         (passed ? R"( <span class="good">passed)" : R"( <span class="bad">failed)") +
         "</span></h1>\n";
}

std::string OpenSvg(double width, double height, const char* label) {
  return Format("<svg viewBox=\"0 0 %.0f %.0f\" role=\"img\" aria-label=\"%s\">\n", width, height,
                label);
}

std::string SvgText(double x, double y, const char* anchor, const char* style,
                    const std::string& text) {
  return Format(R"(<text x="%.1f" y="%.1f" text-anchor="%s" class="%s">)", x, y, anchor, style) +
         EscapeMarkup(text) + "</text>";
}

std::string SvgLine(double x1, double y1, double x2, double y2, const char* style) {
  return Format(R"(<line x1="%.1f" y1="%.1f" x2="%.1f" y2="%.1f" class="%s"/>)", x1, y1, x2, y2,
                style);
}

}  // namespace simverbs
