// The pieces of our pages, which have no scripts and nothing to fetch. Each function escapes the
// text that it is given, but for `body`. Safe on any thread.
#pragma once

#include <string>

namespace simverbs {

std::string Page(const std::string& title, const std::string& body);

// A `style` is a class of the page's style sheet: good, bad, dim, fault, axis, wire, lost, or none.
std::string Paragraph(const char* style, const std::string& text);
// "<h1>rping passed</h1>", in green or red.
std::string VerdictHeading(const std::string& subject, bool passed);

std::string OpenSvg(double width, double height, const char* label);
std::string SvgText(double x, double y, const char* anchor, const char* style,
                    const std::string& text);
std::string SvgLine(double x1, double y1, double x2, double y2, const char* style);

}  // namespace simverbs
