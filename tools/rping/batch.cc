#include "tools/rping/batch.h"

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "tools/rping/monitor.h"
#include "tools/rping/text.h"

namespace simverbs::rping {
namespace {

// The outcomes, or for a script that failed its own checks, why.
std::string OneLine(const Result& result) {
  if (!result.problems.empty()) return absl::StrJoin(result.problems, "; ");
  std::vector<std::string> outcomes;
  for (const EndResult& end : result.ends)
    outcomes.insert(outcomes.begin(), std::string(Name(end.total.role)) + " " +
                                          std::string(Name(end.total.ending.outcome)));
  return absl::StrJoin(outcomes, ", ");
}

}  // namespace

std::vector<ScriptResult> RunBatch(std::span<const Scenario> scenarios, bool quiet) {
  std::vector<ScriptResult> results;
  size_t passed = 0;
  for (const Scenario& scenario : scenarios) {
    Files none;
    ScriptResult& last = results.emplace_back(ScriptResult{scenario.path});
    if (StopRequested()) {
      last.result.problems = {"interrupted before it ran"};
    } else {
      last.result = RunScenario(scenario, none, true).result;
    }
    passed += last.passed() ? 1 : 0;
    if (!quiet)
      absl::PrintF("%s %s: %s\n", Paint(stdout, last.passed(), last.passed() ? "PASS" : "FAIL"),
                   last.path, OneLine(last.result));
  }
  if (!quiet) absl::PrintF("%u passed, %u failed\n", passed, results.size() - passed);
  return results;
}

std::string JunitXml(std::span<const ScriptResult> results) {
  const auto failures =
      std::ranges::count_if(results, [](const ScriptResult& script) { return !script.passed(); });
  std::string xml = absl::StrFormat(
      "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n<testsuite name=\"rping\" "
      "tests=\"%u\" failures=\"%d\" errors=\"0\">\n",
      results.size(), failures);
  for (const ScriptResult& script : results) {
    absl::StrAppendFormat(&xml, R"(<testcase classname="rping.script" name="%s">)",
                          EscapeMarkup(script.path));
    if (!script.passed())
      absl::StrAppendFormat(&xml, R"(<failure message="%1$s">%1$s</failure>)",
                            EscapeMarkup(OneLine(script.result)));
    xml += "</testcase>\n";
  }
  return xml + "</testsuite>\n</testsuites>\n";
}

}  // namespace simverbs::rping
