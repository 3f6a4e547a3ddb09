#include <sys/wait.h>

#include <algorithm>
#include <cstdio>
#include <span>
#include <string>
#include <string_view>

#include "search/report.h"
#include "signals.h"
#include "simverbs/errors.h"
#include "verdict.h"

namespace simverbs::tools::runner {
namespace {

absl::StatusOr<int> SearchAndReport(const Request& request, Files& files) {
  Exploration exploration;
  SIMVERBS_ASSIGN_OR_RETURN(exploration, Explore(request));
  if (files.junit() != nullptr) *files.junit() << ToJunit(exploration, request);
  for (std::string& problem : files.Close()) exploration.problem = std::move(problem);
  if (request.json) {
    std::fputs(ToJson(exploration, request).c_str(), stdout);
  } else {
    Print(exploration, request);
  }
  return W_EXITCODE(exploration.passed() ? 0 : kFailed, 0);
}

// The wait status to end with; or for bad usage, the reason.
absl::StatusOr<int> RunAndReport(const Request& request) {
  if (!request.help.empty()) {
    std::fputs(request.help.c_str(), stdout);
    return 0;
  }
  Files files;
  SIMVERBS_RETURN_IF_ERROR(files.Open(request.outputs, request.inputs));
  if (request.search) return SearchAndReport(request, files);
  sim::Timeline timeline;
  timeline.MarkFirstFailure();
  server::Settings settings = request.settings;
  settings.trace = files.trace();
  settings.pcap = files.pcap();
  if (files.html() != nullptr) settings.observer = &timeline;

  RunResult result;
  SIMVERBS_ASSIGN_OR_RETURN(result, Run(request, settings));
  Verdict verdict = Judge(request, result, {});
  if (files.junit() != nullptr) *files.junit() << ToJunit(verdict, result);
  if (files.html() != nullptr) *files.html() << ToHtml(verdict, result, timeline);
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
