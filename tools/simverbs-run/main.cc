#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "search/report.h"
#include "search/search.h"
#include "search/shards.h"
#include "signals.h"
#include "simverbs/errors.h"
#include "simverbs/text/format.h"
#include "verdict.h"

namespace simverbs::tools::runner {
namespace {

// A search that was cut short would drop the causes that it did not reach.
std::string WriteBaseline(const std::string& path, const Conclusion& conclusion) {
  if (!conclusion.report.complete)
    return "the search is not complete, so " + path + " is as it was";
  const Baseline old = Baseline::Read(path).value_or(Baseline());
  return std::string(ReplaceFile(path, old.Rewritten(conclusion.causes)).message());
}

absl::StatusOr<int> SearchAndReport(const Request& request) {
  Files files;
  Exploration exploration;
  if (request.search) {
    SIMVERBS_RETURN_IF_ERROR(files.Open(request.outputs, request.inputs));
    SIMVERBS_ASSIGN_OR_RETURN(exploration, Explore(request));
  } else {
    SIMVERBS_ASSIGN_OR_RETURN(exploration, MergeShards(request.shard_files));
    SIMVERBS_RETURN_IF_ERROR(files.Open(request.outputs, request.inputs));
  }
  Conclusion conclusion = Conclude(exploration, request);
  if (files.junit() != nullptr) *files.junit() << ToJunit(exploration, conclusion);
  if (files.html() != nullptr) *files.html() << ToHtml(exploration, conclusion);
  std::vector<std::string> problems = files.Close();
  if (const std::string& path = request.outputs.baseline; !path.empty()) {
    const std::string problem = WriteBaseline(path, conclusion);
    if (!problem.empty()) problems.push_back(problem);
    if (problem.empty())
      exploration.notes.insert(path + " now accepts " + Count(conclusion.causes.size(), "cause"));
  }
  for (const std::string& problem : problems)
    exploration.problem += (exploration.problem.empty() ? "" : "; ") + problem;
  conclusion = Conclude(exploration, request);
  if (request.json) {
    std::fputs(ToJson(exploration, conclusion).c_str(), stdout);
  } else {
    Print(exploration, conclusion);
  }
  return W_EXITCODE(conclusion.passed ? 0 : kFailed, 0);
}

// The wait status to end with; or for bad usage, the reason.
absl::StatusOr<int> RunAndReport(const Request& request) {
  if (!request.help.empty()) {
    std::fputs(request.help.c_str(), stdout);
    return 0;
  }
  if (request.search || !request.shard_files.empty()) return SearchAndReport(request);
  Files files;
  SIMVERBS_RETURN_IF_ERROR(files.Open(request.outputs, request.inputs));
  sim::Timeline timeline;
  timeline.MarkFirstFailure();
  server::Settings settings = request.settings;
  settings.trace = files.trace();
  settings.pcap = files.pcap();
  if (files.html() != nullptr) settings.observer = &timeline;
  sim::LoadCharts charts;
  if (files.html() != nullptr && settings.switches) settings.charts = &charts;

  RunResult result;
  SIMVERBS_ASSIGN_OR_RETURN(result, Run(request, settings));
  Verdict verdict = Judge(request, result, {});
  if (files.junit() != nullptr) *files.junit() << ToJunit(verdict, result);
  if (files.html() != nullptr) *files.html() << ToHtml(verdict, result, timeline, charts);
  verdict = Judge(request, result, files.Close());
  Print(verdict, result);
  if (request.json) std::fputs(ToJson(verdict, request, result).c_str(), stdout);
  return verdict.wait_status;
}

int Main(std::span<char* const> argv) {
  ReserveStandardDescriptors();
  const absl::StatusOr<Request> request = ParseRequest(argv);
  const absl::StatusOr<int> wait_status = request.ok() ? RunAndReport(*request) : request.status();
  if (!wait_status.ok()) {
    const std::string message(wait_status.status().message());
    std::fprintf(stderr, "simverbs-run: %s\n", message.c_str());
    const auto ends_flags = [](std::string_view word) { return word == "--json" || word == "--"; };
    if (const auto word = std::ranges::find_if(argv, ends_flags);
        word != argv.end() && *word == std::string_view("--json"))
      std::fputs(ErrorJson(message).c_str(), stdout);
    return kBadUsage;
  }
  if (const std::string failure = FinishStandardOutput(); !failure.empty()) {
    std::fprintf(stderr, "simverbs-run: %s\n", failure.c_str());
    if (*wait_status == 0) return kFailed;
  }
  return EndLike(*wait_status);
}

}  // namespace
}  // namespace simverbs::tools::runner

int main(int argc, char** argv) {
  return simverbs::tools::runner::Main({argv, static_cast<size_t>(argc)});
}
