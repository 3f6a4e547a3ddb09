#include "search/search.h"

#include <algorithm>
#include <cstdio>
#include <deque>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_join.h"
#include "search/fault_choice.h"
#include "search/program_runner.h"
#include "search/replay.h"
#include "search/sweep.h"
#include "simverbs/errors.h"
#include "simverbs/text/format.h"
#include "verdict/verdict.h"

namespace simverbs::harness {
namespace {

// Whether a plain run passes in spite of it, unless it is strict.
bool IsCheckersKind(sim::ViolationKind kind) {
  return kind == sim::ViolationKind::kMemory || kind == sim::ViolationKind::kLeak ||
         kind == sim::ViolationKind::kOverrun || kind == sim::ViolationKind::kMisuse;
}

// Empty if two deterministic runs were the same.
std::string WhyTheyDiffer(const RunResult& first, const RunResult& second) {
  if (first.repeatability->fingerprint == second.repeatability->fingerprint) return "";
  std::set<std::string> escapes;
  for (const RunResult* run : {&first, &second})
    escapes.insert(run->repeatability->escapes.begin(), run->repeatability->escapes.end());
  return "two runs without faults had different fingerprints, because " +
         (escapes.empty() ? "of something that cannot be seen, such as a file that a run changes"
                          : absl::StrJoin(escapes, ", and "));
}

// "[fingerprint 0123456789abcdef]", or where runs do not repeat, "[35 events]".
std::string InShort(const RunResult& run, bool repeats) {
  if (run.repeatability && repeats)
    return Format("[fingerprint %016" PRIx64 "]", run.repeatability->fingerprint);
  uint64_t events = 0;
  for (const server::EventCount& each : run.course.events) events += each.count;
  return "[" + Count(events, "event") + "]";
}

class Search {
 public:
  explicit Search(Request request) : request_(std::move(request)), runner_(request_) {}

  absl::StatusOr<Exploration> Run() {
    if (const std::string why = server::WhyNotDeterministic(); !why.empty() && may_fall_back())
      FallBack(why);
    if (request_.names_a_vm() && may_fall_back()) FallBack("a virtual machine runs in real time");
    runner_.RecordInput(PlainTrial(request_.search->nics.front()));
    RunReferences();
    SIMVERBS_RETURN_IF_ERROR(runner_.status());
    SIMVERBS_RETURN_IF_ERROR(request_.search->mixes ? RunMixes() : RunSweep());
    TestWhetherWorkVaries();
    Describe();
    Refine();
    SIMVERBS_RETURN_IF_ERROR(runner_.status());
    return result_;
  }

 private:
  search::Shard shard() const { return request_.search->shard.value_or(search::Shard()); }
  bool is_deterministic() const { return request_.settings.is_deterministic; }
  bool may_fall_back() const { return is_deterministic() && request_.search->may_fall_back; }

  void FallBack(const std::string& why) {
    request_.settings.is_deterministic = false;
    result_.notes.insert(why + "; so the search is on the wall clock, and reruns its findings");
  }

  search::Trial PlainTrial(sim::Nic nic) const {
    search::Trial trial{.seed = request_.settings.seed, .nic = nic};
    if (is_deterministic()) trial.schedule.emplace();
    return trial;
  }

  uint64_t runs_without_faults() const { return is_deterministic() ? 2 : 3; }

  // Says why two runs without faults differ. The first may only have made the files that all later
  // ones find, such as a cache or a database, so a third then takes its place.
  std::string CompareRuns(sim::Nic nic, std::vector<Outcome>& runs) {
    if (runs.size() < 2 || WhyTheyDiffer(runs[0].result, runs[1].result).empty()) return "";
    // A failure must not be lost with the run that had it.
    if (!JudgeTrial(request_, nullptr, runner_.OrderFor(PlainTrial(nic)), runs[0]).violation) {
      for (Outcome& third : runner_.RunWithoutFaults(PlainTrial(nic), 1))
        runs[0] = std::move(third);
    }
    return WhyTheyDiffer(runs[0].result, runs[1].result);
  }

  void RunReferences() {
    std::map<sim::Nic, std::vector<Outcome>> runs;
    std::string difference;
    for (const sim::Nic nic : request_.search->nics) {
      runs[nic] = runner_.RunWithoutFaults(PlainTrial(nic), runs_without_faults());
      if (is_deterministic() && difference.empty()) difference = CompareRuns(nic, runs[nic]);
    }
    if (!difference.empty() && may_fall_back()) {
      FallBack(difference);
      for (auto& [nic, own] : runs)
        own = runner_.RunWithoutFaults(PlainTrial(nic), runs_without_faults());
    } else if (!difference.empty()) {
      result_.notes.insert(difference + "; so the search relies on reruns");
    }
    for (const sim::Nic nic : request_.search->nics) {
      AddReference(nic, runs[nic]);
      if (!runs[nic].empty())
        result_.references += InShort(runs[nic].front().result, difference.empty());
    }
    CountWhatWasCutOff(runs);
  }

  void CountWhatWasCutOff(const std::map<sim::Nic, std::vector<Outcome>>& runs) {
    uint64_t missing = 0;
    for (const auto& [nic, own] : runs) missing += runs_without_faults() - own.size();
    if (shard().number == 1) result_.unreached += missing;
    // Without a reference there is no plan that could count the mixes.
    if (missing != 0 && norms_.empty())
      result_.unreached += shard().ShareOf(request_.search->mixes.value_or(0));
  }

  void AddReference(sim::Nic nic, const std::vector<Outcome>& runs) {
    const Order order = runner_.OrderFor(PlainTrial(nic));
    std::vector<Outcome> passed;
    for (const Outcome& run : runs) {
      search::Judgement judgement = JudgeTrial(request_, nullptr, order, run);
      if (!judgement.violation) passed.push_back(run);
      // A report in every run fails a strict search, and the faults are tried all the same.
      if (const Norm spotless; !judgement.violation && request_.strict)
        judgement = JudgeTrial(request_, &spotless, order, run);
      if (shard().number == 1) tally_.Add(0, order.trial, std::move(judgement));
    }
    const std::string where =
        request_.search->nics.size() > 1 ? " on " + std::string(Name(nic)) : "";
    if (runs.size() < runs_without_faults()) {
      if (!runner_.interrupted())
        result_.problem = "the budget ran out during the runs without faults" + where;
    } else if (passed.empty()) {
      result_.problem = "the run without faults fails" + where + ", so no fault was tried" +
                        (where.empty() ? "" : " there");
    } else if (const std::string why = WhyNothingIsJudged(request_, passed.front().result);
               !why.empty()) {
      result_.problem = why;
    } else if (HasEnoughTraffic(passed.front().result, where)) {
      const Norm norm = Norm::From(request_, order.trial, passed);
      if (!norm.work) result_.work_varies = true;
      runner_.AddNorm(norm);
      norms_.push_back(runner_.NormOf(order.trial));
    }
  }

  // A search can take long, so a lack of traffic is told at once.
  bool HasEnoughTraffic(const RunResult& run, const std::string& where) {
    const std::string lack = LackOfTraffic(request_, run);
    if (lack.empty()) return true;
    if (result_.lack_of_traffic.empty()) {
      result_.lack_of_traffic = lack + (where.empty() ? "" : " (" + where.substr(1) + ")");
      if (!request_.json) std::printf("# %s\n", result_.lack_of_traffic.c_str());
      FlushStandardOutput();
    }
    if (!request_.requires_traffic) return true;
    result_.problem = "the run without faults had no traffic" + where + ", so no fault was tried";
    return false;
  }

  sim::FaultFilter MakeFilter() const {
    std::vector<std::string> skip = request_.search->skip;
    if (!is_deterministic()) skip.emplace_back("schedule");
    return {request_.search->only, skip, PlacesOfFaults(request_.settings), true};
  }

  // Without a norm there is nothing to try, and the report already says why.
  absl::Status WhenThereIsNothingToTry() {
    if (norms_.empty()) return absl::OkStatus();
    if (!request_.search->only.empty() || !request_.search->skip.empty())
      return absl::InvalidArgumentError("--only and --skip leave no fault to try in this run");
    result_.problem =
        "the programs made no call that a fault can strike; one that is linked statically "
        "bypasses the simulator";
    return absl::OkStatus();
  }

  absl::Status RunMixes() {
    sim::FaultFilter filter = MakeFilter();
    std::vector<search::Reference> references;
    for (const Norm* norm : norms_)
      references.emplace_back(norm->reference).timed_faults = TimedFaults(request_, *norm, filter);
    filter.Forbid(
        [this, asked = filter](const sim::Rule& rule) { return IsUnfair(request_, rule, asked); });
    const search::Plan plan(
        references, filter,
        {.seed = request_.settings.seed,
         .mixes = request_.search->mixes,
         .duration_of = std::bind_front(DurationInASearch, std::cref(request_))});
    result_.description = Description(std::to_string(plan.size()) + " mixes");
    if (!plan.has_faults() && !plan.has_preemptions()) return WhenThereIsNothingToTry();
    result_.unreached += RunPlan(runner_, plan, shard(), tally_);
    return absl::OkStatus();
  }

  absl::Status RunSweep() {
    Sweep sweep(request_, norms_, MakeFilter());
    result_.description = Description(std::to_string(sweep.size()) + " scenarios at first");
    const bool asks_for_preemptions = sweep.has_preemptions() && !request_.search->only.empty();
    if (!sweep.has_faults() && !asks_for_preemptions) return WhenThereIsNothingToTry();
    const Sweep::LeftOut left_out = sweep.Run(runner_, shard(), tally_);
    result_.unreached += left_out.unreached;
    result_.unsampled = left_out.unsampled;
    return absl::OkStatus();
  }

  void TestWhetherWorkVaries() {
    std::vector<search::Trial> trials;
    for (const auto& [key, group] : tally_.groups()) {
      const search::Example& example = group.example();
      if (std::ranges::count(example.judgement.diagnosis.symptoms,
                             sim::ViolationKind::kIgnoredFailure, &search::Symptom::kind) != 0)
        trials.push_back(example.trial);
    }
    if (!result_.work_varies) runner_.TestWhetherWorkVaries(trials);
  }

  // All that decides which trials are made, and how they are judged.
  std::string Description(const std::string& plan) const {
    const SearchRequest& wanted = *request_.search;
    std::string text = plan + ", only '" + absl::StrJoin(wanted.only, ",") + "', skipping '" +
                       absl::StrJoin(wanted.skip, ",") + "', as";
    for (const sim::Nic nic : wanted.nics) text += " " + std::string(Name(nic));
    text += ", suppressing " + request_.suppressions.InShort() + ", of";
    if (request_.strict) text += " --strict";
    if (request_.requires_traffic) text += " --require-traffic";
    // Shards may have simverbs-run in different places.
    const std::string line =
        ReplayLine(request_, {PlainTrial(sim::Nic::kGeneric)}, {.compares = true});
    text += line.substr(line.find(" --"));
    if (!request_.cluster) return text;
    return text + Format(" (a file with the checksum %08" PRIx32 ")", request_.cluster->checksum);
  }

  void Describe() {
    const SearchRequest& wanted = *request_.search;
    result_.shard = wanted.shard;
    result_.seed = request_.settings.seed;
    result_.is_deterministic = is_deterministic();
    result_.is_whole = !wanted.mixes && wanted.only.empty() && wanted.skip.empty();
    if (!wanted.mixes) result_.faults_tried = runner_.faults_tried();
    // Which schedules and which second faults are tried depends on --only.
    result_.faults_tried.erase(Baseline::kAnotherSchedule);
    result_.faults_tried.erase(Baseline::kSeveralFaults);
    result_.totals = tally_.report();
    result_.by_strategy = tally_.by_strategy();
    result_.work_varies |= runner_.work_varies();
    result_.call_sites = runner_.call_sites();
    if (runner_.derailed() != 0 && result_.problem.empty()) {
      result_.problem =
          "in some scenarios the program failed before any fault had struck, so their faults were "
          "not tried. Usually an earlier run has left a lock, a pid file or a socket behind; keep "
          "those in $SIMVERBS_SCRATCH";
    }
    if (runner_.has_had_busy_servers()) result_.notes.insert(kBusyServers);
    if (runner_.input().has_recording())
      result_.notes.insert("the programs read from a pipe, so give a replay line the same input");
  }

  std::string ReplayLineOf(const search::Example& example) {
    const search::Trial& trial = example.trial;
    const sim::ViolationKind kind = example.judgement.violation->kind;
    // A replay knows of no precedent, so there the program's own status must decide.
    const bool must_succeed =
        !trial.precedent.empty() && kind == sim::ViolationKind::kNeedlessFailure;
    const ReplayStyle style{
        .compares = (!trial.rules.empty() || trial.preemptions() != 0) && !must_succeed,
        .is_strict = IsCheckersKind(kind)};
    return ReplayLine(request_, runner_.OrderFor(trial, true), style) +
           runner_.input().Redirection();
  }

  // Makes it the example of its group's finding.
  void NoteExample(const search::Example& example) {
    const search::Group& group = tally_.groups().at(example.group);
    sim::Violation violation = *example.judgement.violation;
    violation.count = group.count;
    const std::optional<scheduler::Schedule>& schedule = example.trial.schedule;
    result_.findings[example.group] = {
        .group = example.group,
        .cause = example.judgement.cause,
        .diagnosis = group.example().judgement.diagnosis,
        .violation = violation,
        .preference = example.preference,
        .script = ToString(violation).substr(Headline(violation).size()),
        .schedule = schedule ? ToString(*schedule) : "",
        .replay = ReplayLineOf(example),
        .reruns = example.reruns,
        .came_back = example.came_back,
        .evidence = example.judgement.evidence,
        .steps = example.judgement.steps};
  }

  // The best examples of a new cause, whichever faults led to it.
  search::Group CandidatesFor(const std::string& cause) {
    search::Group all;
    for (const auto& [key, group] : tally_.groups()) {
      const search::Symptom* symptom = NewSymptomOf(result_.findings.at(key), result_, request_);
      if (symptom != nullptr && symptom->cause == cause)
        all.candidates.insert(all.candidates.end(), group.candidates.begin(),
                              group.candidates.end());
    }
    std::ranges::stable_sort(all.candidates, {}, &search::Example::preference);
    all.candidates.resize(std::min(all.candidates.size(), kCandidates));
    return all;
  }

  // Shrinks and confirms those that the report will show. False if that has been done already.
  bool RefineLeaders() {
    // A shard cannot know which of its findings will lead the whole report.
    constexpr size_t kMostInAShard = 100;
    std::vector<Finding> leaders = NewFindings(result_, request_);
    std::erase_if(leaders, IsNoise);
    leaders.resize(
        std::min(leaders.size(), result_.shard ? kMostInAShard : sim::SearchReport::kMaxExamples));
    std::deque<search::Group> candidates;
    std::vector<search::Group*> groups;
    for (const Finding& finding : leaders) {
      if (refined_.insert(finding.cause).second)
        groups.push_back(&candidates.emplace_back(CandidatesFor(finding.cause)));
    }
    Shrink(runner_, groups);
    Confirm(runner_, groups);
    for (const search::Group* group : groups) NoteExample(group->example());
    return !groups.empty();
  }

  void Refine() {
    for (const auto& [key, group] : tally_.groups()) NoteExample(group.example());
    // One that turns out to be noise makes room for another.
    while (RefineLeaders()) continue;
    result_.interrupted = runner_.interrupted();
  }

  // The smallest example of a cause may be one that does not always come back.
  static constexpr size_t kCandidates = 3;

  Request request_;
  ProgramRunner runner_;
  search::Tally tally_{kCandidates};
  std::set<std::string> refined_;   // Causes.
  std::vector<const Norm*> norms_;  // The runner's.
  Exploration result_;
};

}  // namespace

absl::StatusOr<Exploration> Explore(const Request& request) { return Search(request).Run(); }

}  // namespace simverbs::harness
