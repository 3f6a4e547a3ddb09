#include "search/report.h"

#include <algorithm>
#include <cstdio>
#include <string>
#include <string_view>
#include <vector>

#include "json.h"
#include "simverbs/output/junit.h"
#include "simverbs/output/search_json.h"
#include "simverbs/output/search_summary.h"
#include "simverbs/text/format.h"

namespace simverbs::tools::runner {
namespace {

std::string ForShell(const std::string& word) {
  constexpr std::string_view kPlain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
  if (!word.empty() && word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word) quoted += letter == '\'' ? "'\\''" : std::string(1, letter);
  return quoted + "'";
}

// Whether a plain run passes in spite of it, unless it is strict.
bool IsCheckersKind(sim::ViolationKind kind) {
  return kind == sim::ViolationKind::kMemory || kind == sim::ViolationKind::kLeak ||
         kind == sim::ViolationKind::kOverrun || kind == sim::ViolationKind::kMisuse;
}

std::string ReplayLine(const Example& example, const Request& request) {
  const Trial& trial = example.trial;
  std::vector<std::string> words = request.search->replay_words;
  const auto add = [&](const char* flag, const std::string& value) {
    words.insert(words.end(), {flag, value});
  };
  if (trial.seed != 1) add("--seed", std::to_string(trial.seed));
  if (trial.nic != sim::Nic::kGeneric) add("--nic", std::string(Name(trial.nic)));
  if (IsCheckersKind(example.judgement.violation->kind)) words.emplace_back("--strict");
  if (!trial.rules.empty()) words.emplace_back("--skip-retry-waits");
  add("--timeout", FormatDuration(trial.limit));
  for (const sim::Rule& rule : trial.rules) add("--fault", ToString(rule));
  if (!request.check.empty()) add("--check", request.check);
  if (!request.ready.empty()) add("--ready", request.ready);
  for (const std::string& server : request.servers) add("--server", server);
  words.emplace_back("--");
  words.insert(words.end(), request.command.begin(), request.command.end());

  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + ForShell(word);
  return line;
}

// Comments, and then the line that replays it.
std::string Describe(const Example& example, const Request& request) {
  constexpr size_t kMostLines = 12;
  const Judgement& judgement = example.judgement;
  std::string text = Headline(*judgement.violation);
  text += example.reruns == 0
              ? "#   it was not run again\n"
              : Format("#   it came back in %u of %u reruns\n", example.came_back, example.reruns);
  const auto add = [&](const char* title, const std::vector<std::string>& lines) {
    if (!lines.empty()) text += Format("#   %s:\n", title);
    for (size_t i = 0; i < std::min(lines.size(), kMostLines); ++i)
      text += "#     " + lines[i] + "\n";
    if (lines.size() > kMostLines)
      text += "#     and " + Count(lines.size() - kMostLines, "more line") + "\n";
  };
  add("who waits for what", judgement.waits);
  add("the stack", judgement.stack);
  add("the end of the program's output", judgement.program_output);
  add("the end of the servers' output", judgement.server_output);
  return text + ReplayLine(example, request) + "\n";
}

std::vector<std::string> RemarksOn(const Exploration& exploration) {
  std::vector<std::string> remarks = exploration.notes;
  if (exploration.unsampled != 0)
    remarks.push_back("left out: " + Count(exploration.unsampled, "fault") +
                      " in the middle of long loops");
  if (exploration.unreached != 0)
    remarks.push_back(
        "left out: " + Count(exploration.unreached, "scenario") +
        (exploration.interrupted ? ", as the search was interrupted" : ", as the budget ran out"));
  return remarks;
}

Json ExamplesJson(const std::vector<Example>& examples, const Request& request) {
  Json list = Json::array();
  for (const Example& example : examples) {
    const Judgement& judgement = example.judgement;
    Json& entry =
        list.emplace_back(ViolationJson(*judgement.violation, ToString(*judgement.violation)));
    entry.update({{"replay", ReplayLine(example, request)},
                  {"reruns", example.reruns},
                  {"came_back", example.came_back},
                  {"waits", judgement.waits},
                  {"stack", judgement.stack},
                  {"output", judgement.program_output},
                  {"server_output", judgement.server_output}});
  }
  return list;
}

}  // namespace

void Print(const Exploration& exploration, const Request& request) {
  for (const Example& example : exploration.examples)
    std::printf("%s\n", Describe(example, request).c_str());
  if (!exploration.unconfirmed.empty()) std::puts("# These never came back, and do not count:\n");
  for (const Example& example : exploration.unconfirmed)
    std::printf("%s\n", Describe(example, request).c_str());
  for (const std::string& remark : RemarksOn(exploration)) std::printf("# %s\n", remark.c_str());
  PrintSearchSummary(exploration.report, exploration.interrupted ? "interrupted" : "");
  FlushStandardOutput();
  if (!exploration.problem.empty())
    std::fprintf(stderr, "simverbs-run: %s\n", exploration.problem.c_str());
}

std::string ToJson(const Exploration& exploration, const Request& request) {
  Json json = {{"schema", kSchema}, {"ok", exploration.passed()}, {"backend", "sim"}};
  json.update(SearchJson(exploration.report, request.settings.seed));
  json.update(
      {{"examples", ExamplesJson(exploration.examples, request)},
       {"unconfirmed", ExamplesJson(exploration.unconfirmed, request)},
       {"left_out", {{"unsampled", exploration.unsampled}, {"unreached", exploration.unreached}}},
       {"notes", exploration.notes},
       {"problems", Json::array()}});
  if (!exploration.lack_of_traffic.empty())
    json["notes"].insert(json["notes"].begin(), exploration.lack_of_traffic);
  if (!exploration.problem.empty()) json["problems"].push_back(exploration.problem);
  return Dump(json);
}

std::string ToJunit(const Exploration& exploration, const Request& request) {
  std::vector<JunitCase> cases = {{Count(exploration.report.scenarios, "scenario")}};
  if (exploration.interrupted || !exploration.problem.empty()) {
    cases[0].verdict = JunitCase::Verdict::kCouldNotRun;
    cases[0].message = exploration.interrupted ? "the search was interrupted" : exploration.problem;
  }
  for (const Example& example : exploration.examples) {
    const sim::Violation& violation = *example.judgement.violation;
    cases.push_back({std::string(Name(violation.kind)) + ": " + violation.message,
                     JunitCase::Verdict::kFailed, Describe(example, request)});
  }
  return JunitXml("simverbs-run", "simverbs-run.explore", cases);
}

}  // namespace simverbs::tools::runner
