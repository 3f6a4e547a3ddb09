#include "search/replay_line.h"

#include <string_view>
#include <vector>

#include "simverbs/text/words.h"

namespace simverbs::tools::runner {

std::string ReplayLine(const Request& request, const Order& order, bool is_strict) {
  const search::Trial& trial = order.trial;
  std::vector<std::string> words = request.search->replay_words;
  const auto add = [&](const char* flag, const std::string& value) {
    if (!value.empty()) words.insert(words.end(), {flag, value});
  };
  if (trial.schedule) words.emplace_back("--deterministic");
  if (trial.seed != 1) add("--seed", std::to_string(trial.seed));
  if (trial.nic != sim::Nic::kGeneric) add("--nic", std::string(Name(trial.nic)));
  if (is_strict) words.emplace_back("--strict");
  if (order.awaits_servers || request.awaits_servers) words.emplace_back("--await-servers");
  // Every trial has this, and even without a fault it can make a difference.
  if (trial.schedule || !trial.rules.empty()) words.emplace_back("--skip-retry-waits");
  add("--timeout", FormatDuration(order.limit));
  for (const sim::Rule& rule : trial.rules) add("--fault", ToString(rule));
  if (trial.schedule) add("--schedule", ToString(*trial.schedule));
  add("--check", request.check);
  add("--probe", request.probe);
  add("--ready", request.ready);
  for (const std::string& server : request.servers) add("--server", server);
  words.emplace_back("--");
  words.insert(words.end(), request.command.begin(), request.command.end());

  std::string line;
  for (const std::string& word : words) line += (line.empty() ? "" : " ") + ForShell(word);
  return line;
}

}  // namespace simverbs::tools::runner
