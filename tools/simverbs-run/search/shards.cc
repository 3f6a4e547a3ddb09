#include "search/shards.h"

#include <stdexcept>
#include <tuple>

#include "absl/strings/str_join.h"
#include "simverbs/errors.h"
#include "simverbs/faults/causes.h"
#include "simverbs/output/search_json.h"
#include "simverbs/text/display.h"
#include "simverbs/text/files.h"
#include "simverbs/text/words.h"
#include "steps.h"

namespace simverbs::tools::runner {
namespace {

// Both throw where a key is missing, or has a wrong value.
Finding FindingFrom(const Json& json) {
  const std::optional<sim::ViolationKind> kind =
      sim::ViolationNamed(json.at("kind").get<std::string>());
  const std::optional<sim::Nic> nic = sim::NicNamed(json.at("nic").get<std::string>());
  if (!kind || !nic) throw std::invalid_argument("a finding has an unknown kind or NIC");
  const std::string script = json.at("script");
  Finding finding{.cause = Printable(json.at("cause").get<std::string>()),
                  .violation = {.kind = *kind,
                                .message = json.at("message"),
                                .nic = *nic,
                                .count = json.at("count")},
                  .preference = json.at("preference"),
                  .script = script.substr(script.find('\n') + 1),
                  .schedule = json.at("schedule").is_null() ? "" : json.at("schedule"),
                  .replay = json.at("replay"),
                  .reruns = json.at("reruns"),
                  .came_back = json.at("came_back"),
                  .steps = StepsFrom(json.at("steps"))};
  for (const auto& [key, title] : kEvidenceTitles) json.at(key).get_to(finding.evidence[key]);
  return finding;
}

Exploration ExplorationFrom(const Json& json) {
  const Json& shard = json.at("shard");
  Exploration result{.description = shard.at("search"),
                     .shard = search::Shard{shard.at("number"), shard.at("count")},
                     .seed = json.at("seed"),
                     .is_deterministic = json.at("deterministic"),
                     .totals = {.scenarios = json.at("scenarios"),
                                .violations = shard.at("violations"),
                                .by_fault = json.at("by_fault"),
                                .by_outcome = json.at("by_outcome")},
                     .work_varies = shard.at("work_varies"),
                     .unsampled = json.at("left_out").at("unsampled"),
                     .unreached = json.at("left_out").at("unreached"),
                     .interrupted = shard.at("interrupted"),
                     .lack_of_traffic = shard.at("lack_of_traffic"),
                     .problem = shard.at("problem"),
                     .notes = shard.at("notes")};
  for (const auto& [name, score] : json.at("by_strategy").items())
    result.by_strategy[name] = {score.at("scenarios"), score.at("violations")};
  for (const Json& entry : shard.at("findings")) {
    const Finding finding = FindingFrom(entry);
    result.findings[finding.cause] = finding;
  }
  return result;
}

absl::StatusOr<Exploration> ReadShardFile(const std::string& path) {
  constexpr size_t kMostBytes = 64 << 20;
  const TextFile file = ReadTextFile(path, kMostBytes);
  if (file.error != 0) return ErrnoStatus(file.error, path + ": cannot read the shard");
  const auto refuse = [&](const std::string& why) {
    return absl::InvalidArgumentError(path + ": " + why);
  };
  if (file.text.size() > kMostBytes) return refuse("the file is over the limit of 64 MiB");
  try {
    const Json json = Json::parse(absl::StrJoin(LinesOf(file.text), "\n"));
    if (json.contains("error")) return refuse("that shard could not run: " + json["error"].dump());
    if (!json.contains("shard")) return refuse("this is not the JSON of a search with --shard");
    if (json.at("schema") != kSchema) return refuse("its schema is not that of this release");
    return ExplorationFrom(json);
  } catch (const std::exception& error) {
    return refuse("this is not the JSON of a shard: " + Printable(error.what()).substr(0, 300));
  }
}

void AddFinding(Finding& whole, const Finding& part) {
  const uint64_t count = whole.violation.count + part.violation.count;
  const auto order = [](const Finding& finding) {
    return std::tuple(finding.reruns - finding.came_back, finding.preference);
  };
  if (order(part) < order(whole)) whole = part;
  whole.violation.count = count;
}

void AddShard(Exploration& whole, const Exploration& part) {
  whole.totals.scenarios += part.totals.scenarios;
  whole.totals.violations += part.totals.violations;
  for (const auto& [name, count] : part.totals.by_fault) whole.totals.by_fault[name] += count;
  for (const auto& [name, count] : part.totals.by_outcome) whole.totals.by_outcome[name] += count;
  for (const auto& [name, score] : part.by_strategy) {
    whole.by_strategy[name].scenarios += score.scenarios;
    whole.by_strategy[name].violations += score.violations;
  }
  for (const auto& [cause, finding] : part.findings) {
    const auto [known, is_new] = whole.findings.try_emplace(cause, finding);
    if (!is_new) AddFinding(known->second, finding);
  }
  whole.work_varies |= part.work_varies;
  whole.unreached += part.unreached;
  whole.interrupted |= part.interrupted;
  if (whole.problem.empty()) whole.problem = part.problem;
  whole.notes.insert(part.notes.begin(), part.notes.end());
}

}  // namespace

Json FindingJson(const Finding& finding) {
  Json json = ViolationJson(finding.violation, Headline(finding.violation) + finding.script);
  json.update({{"cause", finding.cause},
               {"schedule", finding.schedule.empty() ? Json() : Json(finding.schedule)},
               {"steps", StepsJson(finding.steps)},
               {"replay", finding.replay},
               {"reruns", finding.reruns},
               {"came_back", finding.came_back}});
  for (const auto& [key, title] : kEvidenceTitles) {
    const auto lines = finding.evidence.find(key);
    json[key] = lines != finding.evidence.end() ? Json(lines->second) : Json::array();
  }
  return json;
}

Json ShardJson(const Exploration& exploration) {
  Json findings = Json::array();
  for (const auto& [cause, finding] : exploration.findings)
    findings.emplace_back(FindingJson(finding))["preference"] = finding.preference;
  return {{"number", exploration.shard->number},
          {"count", exploration.shard->count},
          {"search", exploration.description},
          {"violations", exploration.totals.violations},
          {"work_varies", exploration.work_varies},
          {"interrupted", exploration.interrupted},
          {"lack_of_traffic", exploration.lack_of_traffic},
          {"problem", exploration.problem},
          {"notes", exploration.notes},
          {"findings", findings}};
}

absl::StatusOr<Exploration> MergeShards(std::span<const std::string> paths) {
  std::optional<Exploration> whole;
  std::map<uint64_t, std::string> seen;
  for (const std::string& path : paths) {
    Exploration part;
    SIMVERBS_ASSIGN_OR_RETURN(part, ReadShardFile(path));
    if (whole &&
        (part.description != whole->description || part.shard->count != whole->shard->count)) {
      const auto text = [](const Exploration& each) {
        return "one of " + std::to_string(each.shard->count) + " shards of " +
               Printable(each.description);
      };
      return absl::InvalidArgumentError("--merge: " + paths[0] + " and " + path +
                                        " are of different searches:\n  " + text(*whole) + "\n  " +
                                        text(part));
    }
    if (const auto [other, is_new] = seen.emplace(part.shard->number, path); !is_new)
      return absl::InvalidArgumentError("--merge: " + other->second + " and " + path +
                                        " are both shard " + std::to_string(other->first));
    if (whole) {
      AddShard(*whole, part);
    } else {
      whole = std::move(part);
    }
  }
  for (uint64_t number = 1; number <= whole->shard->count; ++number) {
    if (!seen.contains(number))
      return absl::InvalidArgumentError("--merge: shard " + std::to_string(number) + " of " +
                                        std::to_string(whole->shard->count) + " is missing");
  }
  whole->shard.reset();
  return *std::move(whole);
}

}  // namespace simverbs::tools::runner
