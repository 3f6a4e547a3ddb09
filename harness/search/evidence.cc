#include "search/evidence.h"

#include <algorithm>
#include <sstream>
#include <vector>

#include "simverbs/text/display.h"

namespace simverbs::harness {
namespace {

std::vector<std::string> LastLines(const std::string& output) {
  constexpr size_t kLines = 6;
  constexpr size_t kLineBytes = 200;
  std::vector<std::string> lines;
  std::istringstream stream(output);
  for (std::string line; std::getline(stream, line);) {
    std::ranges::replace(line, '\t', ' ');
    if (line.find_first_not_of(" \r") == std::string::npos) continue;
    if (lines.size() == kLines) lines.erase(lines.begin());
    lines.push_back(line.substr(0, kLineBytes));
  }
  for (std::string& line : lines) line = EscapeBytes(line);
  return lines;
}

// A report has room for each thread's innermost frames, and for those with a line of source.
std::vector<std::string> WithoutBareFrames(const std::vector<std::string>& threads) {
  constexpr size_t kInnermost = 3;
  std::vector<std::string> lines;
  size_t depth = 0;
  for (const std::string& line : threads) {
    depth = line.starts_with(' ') ? depth + 1 : 0;
    if (depth <= kInnermost || line.find(" at ") != std::string::npos) lines.push_back(line);
  }
  return lines;
}

}  // namespace

search::Evidence EvidenceOf(const Outcome& outcome) {
  const RunResult& result = outcome.result;
  search::Evidence evidence = {{"waits", result.fabric.waits},
                               {"threads", WithoutBareFrames(result.threads)},
                               {"output", LastLines(outcome.program_output)},
                               {"server_output", LastLines(outcome.server_output)}};
  if (result.repeatability) evidence["escapes"] = result.repeatability->escapes;
  return evidence;
}

std::string LastWords(const std::string& output) {
  const std::vector<std::string> lines = LastLines(output);
  return lines.empty() ? "" : "; it last said: " + lines.back();
}

}  // namespace simverbs::harness
