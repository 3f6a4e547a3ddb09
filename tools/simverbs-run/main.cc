#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "search/replay.h"
#include "search/report.h"
#include "search/search.h"
#include "search/shards.h"
#include "signals.h"
#include "simverbs/errors.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "verdict.h"

namespace simverbs::tools::runner {
namespace {

// A search that was cut short would not accept the causes that it did not reach.
absl::Status WriteBaseline(const std::string& path, const Conclusion& conclusion,
                           std::set<std::string>& notes) {
  if (!conclusion.has_finished)
    return absl::AbortedError("the search did not finish, so " + path + " is as it was");
  Baseline baseline = Baseline::Read(path).value_or(Baseline());
  const std::vector<std::string> gone = baseline.Gone(conclusion.coverage);
  baseline.Update(conclusion.coverage);
  SIMVERBS_RETURN_IF_ERROR(ReplaceFile(path, baseline.Text()));
  notes.insert(path + " now accepts " + Count(baseline.size(), "cause"));
  for (const std::string& cause : gone)
    notes.insert(path + " no longer has this, which is gone: " + Printable(cause));
  return absl::OkStatus();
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
    const absl::Status status = WriteBaseline(path, conclusion, exploration.notes);
    if (!status.ok()) problems.emplace_back(status.message());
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

// `replay` is null for a plain run.
absl::StatusOr<int> RunOnce(const Request& request, Files& files, const Replay* replay) {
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
  const auto judge = [&](const std::vector<std::string>& problems) {
    if (replay == nullptr) return Judge(request, result, problems);
    return JudgeReplay(request, result, problems, replay->ViolationsIn(result));
  };
  Verdict verdict = judge({});
  if (files.junit() != nullptr) *files.junit() << ToJunit(verdict, result);
  if (files.html() != nullptr) *files.html() << ToHtml(verdict, result, timeline, charts);
  verdict = judge(files.Close());
  Print(verdict, result);
  if (request.json) std::fputs(ToJson(verdict, request, result).c_str(), stdout);
  return verdict.wait_status;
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
  if (!request.is_replay) return RunOnce(request, files, nullptr);
  const absl::StatusOr<Replay> replay = Replay::Prepare(request);
  if (!replay.ok()) return replay.status();
  return RunOnce(replay->request(), files, &*replay);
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
