#include "search/judge.h"

#include <sys/wait.h>

#include <algorithm>
#include <chrono>
#include <cinttypes>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_join.h"
#include "processes/signals.h"
#include "search/evidence.h"
#include "search/fired_faults.h"
#include "search/story.h"
#include "simverbs/faults/causes.h"
#include "simverbs/server/symbols.h"
#include "simverbs/text/display.h"
#include "simverbs/text/format.h"
#include "simverbs/text/words.h"
#include "verdict/verdict.h"

namespace simverbs::harness {
namespace {

using sim::ViolationKind;

std::string NameOf(const ProcessEnd& end, const RunResult& result) {
  return &end == &result.program ? "the program" : "the server on " + end.host;
}

// The program, and then the servers.
std::vector<const ProcessEnd*> ProcessesOf(const RunResult& result) {
  std::vector<const ProcessEnd*> processes = {&result.program};
  for (const ProcessEnd& server : result.servers) processes.push_back(&server);
  return processes;
}

// The server on that host, or else the program.
const ProcessEnd& ProcessOn(const std::string& host, const RunResult& result) {
  const auto server = std::ranges::find(result.servers, HostOf(host), &ProcessEnd::host);
  return server != result.servers.end() ? *server : result.program;
}

bool WasEndedByAWrapper(const ProcessEnd& end) {
  return end.failed() && end.wait_status == W_EXITCODE(kTimedOut, 0);
}

// Whether a peer that is still alive could have left without a word because of it. One loss is
// enough: a CM id that is destroyed sends its DREQ only once.
bool CanHideADeparture(const sim::Rule& rule) {
  return LosesPackets(rule) || rule.effect == sim::Effect::kRemoveDevice ||
         rule.effect == sim::Effect::kGidChange ||
         (rule.effect == sim::Effect::kCrash && sim::LooksLikeAPart(rule.target));
}

struct Found {
  ViolationKind kind;
  std::string message;
  std::string gist;          // What tells its cause from others of its kind.
  std::string short_gist{};  // Empty if it is the same.
  std::vector<std::string> stack{};
  std::vector<std::string> objects{};
};

class Examiner {
 public:
  Examiner(const Request& request, const Norm* norm, const Order& order, const Outcome& outcome,
           const std::vector<sim::Rule>& fired)
      : request_(request),
        norm_(norm),
        order_(order),
        outcome_(outcome),
        result_(outcome.result),
        fired_(fired) {}

  // A cause comes before its effects.
  std::vector<Found> FindAll() && {
    FindCrashes();
    FindReports(ViolationKind::kOverrun);
    FindReports(ViolationKind::kMemory);
    FindPfcDeadlock();
    // What follows from the end of a process is no second bug.
    if (!has_server_crashed_) {
      if (!has_program_crashed_ && !WasKeptWaiting(request_, order_.trial, fired_, result_))
        FindHang();
      FindStoppedServing();
      FindFailedRestarts();
      FindWrongResult();
      FindIgnoredFailure();
      if (!has_program_crashed_) FindNeedlessFailure();
    }
    FindReports(ViolationKind::kLeak);
    FindLeaksOfMemory();
    FindSurplusHoldings();
    FindConnectionsToDeadHosts();
    FindGrowth();
    FindReports(ViolationKind::kMisuse);
    FindUncleanExits();
    return std::move(found_);
  }

 private:
  // Whether a fault has struck packets that no transport sends again.
  bool HarmedUnreliableTraffic() const {
    return norm_ != nullptr && norm_->unreliable &&
           std::ranges::any_of(fired_, [](const sim::Rule& rule) {
             return rule.trigger == sim::Trigger::kPacket || LosesPackets(rule);
           });
  }

  // Retry waits are skipped, so a lost packet costs no patience.
  bool Recoverable() const {
    if (IsPromisedToSurvive(request_, fired_)) return true;
    // A process that is stopped and continued gets this too, whatever it does about signals.
    if (fired_.size() == 1 && fired_[0].effect == sim::Effect::kFail &&
        fired_[0].call == sim::Call::kEpollWait)
      return true;
    return AllRecoverable(fired_, kNever, kLongestFault) && !HarmedUnreliableTraffic();
  }

  bool FailsDespiteAPrecedent() const {
    if (order_.trial.precedent.empty() || fired_.empty() || !result_.program.failed()) return false;
    // A server that ends when its device goes leaves it to others to start it again.
    return fired_.front().effect != sim::Effect::kRemoveDevice ||
           ProcessOn(VictimOf(fired_.front()), result_).ended_by_us;
  }

  bool Judges(const std::string& host) const { return norm_ == nullptr || request_.Judges(host); }

  bool Counts(const Crash& crash) const {
    return Judges(crash.host) && !request_.suppressions.Cover(LineFor(crash));
  }

  void NoteCrashOn(const std::string& host) {
    crashed_hosts_.insert(host);
    const ProcessEnd& process = ProcessOn(host, result_);
    if (&process == &result_.program) {
      has_program_crashed_ |= process.failed();
    } else {
      has_server_crashed_ |= !process.ended_by_us;
    }
  }

  void FindCrashes() {
    std::set<std::string> hosts_with_a_note;
    for (const Crash& crash : result_.crashes) {
      if (crash.is_leak) continue;
      hosts_with_a_note.insert(crash.host);
      if (!Counts(crash)) continue;
      const ViolationKind kind = crash.is_hang ? ViolationKind::kHang : ViolationKind::kCrash;
      found_.push_back({kind, crash.what, crash.cause, crash.what, crash.stack});
      NoteCrashOn(crash.host);
    }
    for (const ProcessEnd* end : ProcessesOf(result_)) {
      if (!Judges(end->host) || !end->failed() || !WIFSIGNALED(end->wait_status) ||
          hosts_with_a_note.contains(end->host))
        continue;
      const std::string what = NameOf(*end, result_) + " " + HowItEnded(*end);
      found_.push_back({ViolationKind::kCrash, what, what});
      NoteCrashOn(end->host);
    }
  }

  void FindLeaksOfMemory() {
    for (const Crash& leak : result_.crashes) {
      if (leak.is_leak && norm_ != nullptr && Counts(leak) && !norm_->Has(leak))
        found_.push_back({ViolationKind::kLeak, leak.what, leak.cause, leak.what, leak.stack});
    }
  }

  bool Counts(const channel::Finding& report) const {
    if (report.is_note() || !Judges(CulpritOf(report)) || norm_->Has(report) ||
        request_.suppressions.Cover(LineFor(report)))
      return false;
    switch (report.kind) {
      case sim::MisuseKind::kRemoteKey: return !result_.fabric.tampered;
      case sim::MisuseKind::kNoReceive:
      case sim::MisuseKind::kWrongPeer: return Recoverable();
      case sim::MisuseKind::kLeak: {
        // A script or a pipe may have hidden the status of the process itself.
        const ProcessEnd& owner = ProcessOn(report.host, result_);
        return !report.is_of_a_failure && owner.wait_status == 0 &&
               !crashed_hosts_.contains(owner.host);
      }
      default: return true;
    }
  }

  void FindReports(ViolationKind kind) {
    if (norm_ == nullptr) return;
    for (const channel::Finding& report : result_.fabric.findings) {
      if (KindOf(report.kind) == kind && Counts(report))
        found_.push_back({kind, LineFor(report), GistOf(report, true), GistOf(report, false)});
    }
    if (kind == ViolationKind::kMisuse && result_.fabric.omitted_misuses != 0) {
      const std::string what = "there were too many different reports to judge each";
      found_.push_back({kind, what, what});
    }
  }

  void FindSurplusHoldings() {
    if (norm_ == nullptr || !norm_->holdings || !result_.holdings) return;
    const bool may_have_lost_a_peer = std::ranges::any_of(fired_, CanHideADeparture);
    const bool has_served =
        result_.program.succeeded() || (result_.probe && result_.probe->succeeded());
    for (const Surplus& surplus : norm_->holdings->SurplusIn(*result_.holdings, has_served)) {
      const bool is_dead = std::ranges::any_of(result_.fabric.hosts, [&](const auto& device) {
        return device.is_dead && HostOf(device.name) == surplus.host;
      });
      if (request_.IsServersHost(surplus.host) && !is_dead &&
          !(surplus.has_live_connections && may_have_lost_a_peer))
        AddLeak(surplus);
    }
  }

  void FindConnectionsToDeadHosts() {
    // A test that injects a crash of its own has answered for that.
    const auto cuts_power = [](const sim::Rule& rule) {
      return rule.effect == sim::Effect::kCrash || rule.effect == sim::Effect::kReboot;
    };
    if (norm_ == nullptr || !result_.holdings || std::ranges::none_of(fired_, cuts_power)) return;
    for (const std::string& host : result_.holdings->hosts_with_dead_peers) {
      const std::string what =
          "the server on " + host + " still holds a TCP connection to a host that has lost power";
      const std::string advice =
          "; it needs SO_KEEPALIVE or a timer, and must close the socket after an error (if its "
          "timer is longer than 6 minutes, give --settle)";
      if (request_.IsServersHost(host)) AddLeak({host, what + advice, what});
    }
  }

  void FindGrowth() {
    if (norm_ == nullptr) return;
    for (const Surplus& surplus : result_.growth) AddLeak(surplus);
  }

  void FindUncleanExits() {
    if (norm_ == nullptr || !request_.strict) return;
    for (const std::string& line : result_.unclean_exits) {
      if (!request_.suppressions.Cover(line) && !norm_->reports.contains(line))
        found_.push_back({ViolationKind::kMisuse, line, line});
    }
  }

  void AddLeak(const Surplus& surplus) {
    if (!Judges(surplus.host) || request_.suppressions.Cover(surplus.gist)) return;
    found_.push_back({ViolationKind::kLeak, surplus.message, surplus.gist, "", {}, surplus.places});
  }

  std::string WhereThreadsAre() const {
    return result_.stuck_in.empty() ? ""
                                    : ", with threads in " + absl::StrJoin(result_.stuck_in, ", ");
  }

  // It leaves out the processes that are only idle, and is the same after a rebuild.
  std::string WhereItHung() const {
    constexpr size_t kMostCallers = 3;
    std::set<std::string> places;
    for (const channel::CallStack& stack : result_.hung_stacks)
      places.insert(absl::StrJoin(server::OwnFunctionsIn(stack, kMostCallers), ", from "));
    places.erase("");
    return places.empty() ? "" : ", with a thread in " + absl::StrJoin(places, "; and in ");
  }

  void FindPfcDeadlock() {
    const std::vector<std::string>& cycles = result_.fabric.pfc_deadlocks;
    if (cycles.empty()) return;
    found_.push_back(
        {ViolationKind::kDeadlock, cycles.front(), "a cycle of pauses among the switches"});
  }

  std::string HowTheProgramHung() const {
    if (result_.deadlocked) return "the program was in a deadlock";
    if (!result_.exceeded_limit.empty())
      return "the program was still running when " + result_.exceeded_limit;
    return "the program was still running after " + FormatDuration(order_.limits.time);
  }

  // Null unless a process of the program never ended by itself, well after it usually does.
  const Unfinished* HungProcess() const {
    constexpr Duration kLeastDelay = std::chrono::seconds(1);
    if (norm_ == nullptr || result_.timed_out) return nullptr;
    for (const Unfinished& each : result_.unfinished) {
      const auto usual = norm_->lifetimes.find(each.program);
      const Duration usual_lifetime = usual != norm_->lifetimes.end() ? usual->second : Duration();
      if (Judges(each.host) && each.lifetime > usual_lifetime + kLeastDelay &&
          !norm_->unfinished.contains({each.program, each.has_ignored_a_signal}))
        return &each;
    }
    return nullptr;
  }

  static std::string HowItWasEnded(const Unfinished& hung) {
    if (hung.signal == 0) return " was still running long after the program had ended";
    return (hung.has_ignored_a_signal ? " ignored a request to end, and" : "") +
           std::string(" did not end until ") + (hung.killer.empty() ? "the test" : hung.killer) +
           " sent it " + SignalName(hung.signal) + ", after " + TimeText(hung.lifetime);
  }

  void FindHangBehindAWatchdog() {
    constexpr size_t kMostCallers = 3;
    if (const Unfinished* hung = HungProcess()) {
      const std::vector<std::string> callers =
          server::OwnFunctionsIn(hung->last_call, kMostCallers);
      const std::string where =
          callers.empty() ? "" : "; its last call was in " + absl::StrJoin(callers, ", from ");
      found_.push_back({ViolationKind::kHang, hung->program + HowItWasEnded(*hung) + where,
                        hung->program + " did not end until it was killed" + where});
    } else if (WasEndedByAWrapper(result_.program)) {
      const std::string how = "the program exited with status 124, as timeout(1) does for a hang";
      found_.push_back({ViolationKind::kHang, how, how + LastWords(outcome_.program_output)});
    }
  }

  void FindHang() {
    for (const std::string& how : {HowAServerLingered(result_), result_.stall}) {
      if (!how.empty())
        found_.push_back({ViolationKind::kHang, how + WhereThreadsAre(), how + WhereItHung(),
                          how + WhereThreadsAre()});
    }
    if (Judges(result_.program.host)) FindHangBehindAWatchdog();
    if (!result_.timed_out) return;
    if (!result_.unready.empty()) {
      // One server may rightly need another, which an outage has taken away.
      const auto is_outage = [](const sim::Rule& rule) { return TraitsOf(rule.effect).is_outage; };
      if (std::ranges::any_of(fired_, is_outage) && !Recoverable()) return;
      found_.push_back({ViolationKind::kHang, result_.unready, "the servers never became ready"});
    } else if (Judges(result_.program.host)) {
      const std::string how = "the program did not end";
      const std::string last_words = LastWords(outcome_.program_output);
      found_.push_back({ViolationKind::kHang, HowTheProgramHung() + WhereThreadsAre(),
                        how + WhereItHung() + last_words, how + WhereThreadsAre() + last_words});
    }
  }

  void FindStoppedServing() {
    if (!result_.probe || result_.probe->succeeded() || HasRefusedToRestart(fired_, result_))
      return;
    // Few servers listen again on a device that has come back, and only --survives says that they
    // must.
    if (!request_.survives && std::ranges::any_of(fired_, [&](const sim::Rule& rule) {
          return rule.effect == sim::Effect::kRemoveDevice &&
                 request_.IsServersHost(VictimOf(rule));
        }))
      return;
    const std::string last_words = LastWords(outcome_.server_output);
    found_.push_back(
        {ViolationKind::kStoppedServing, "with the faults over, " + HowTheProbeFailed(result_),
         "the probe failed" + last_words, "the probe failed" + WhereThreadsAre() + last_words});
  }

  void FindWrongResult() {
    if (!result_.check || result_.check->succeeded()) return;
    const std::string how = "the check " + HowItEnded(*result_.check);
    found_.push_back({ViolationKind::kWrongResult, "the program exited 0, and " + how, how});
  }

  // Where there are other servers, the rest may rightly have done without one.
  bool HasLostOneServerOfSeveral() const {
    return request_.servers.size() > 1 && std::ranges::any_of(fired_, [&](const sim::Rule& rule) {
             return TraitsOf(rule.effect).is_outage && request_.IsServersHost(VictimOf(rule));
           });
  }

  // Nothing has failed then, and work that goes by the clock has rightly been left out.
  bool HasOutlastedALongWait() const {
    if (fired_.size() != 1 || !IsALongWait(request_, fired_[0]) || fired_[0].duration < kLongWait)
      return false;
    return result_.fabric_time >= FiringOf(fired_[0], result_)->first_at + fired_[0].duration &&
           std::ranges::none_of(result_.course.landmarks, &server::Landmark::is_an_error);
  }

  void FindIgnoredFailure() {
    if (norm_ == nullptr || fired_.empty() || !Judges(result_.program.host) ||
        !DidLessWork(*norm_, result_) || HarmedUnreliableTraffic() || HasLostOneServerOfSeveral() ||
        HasOutlastedALongWait())
      return;
    found_.push_back(
        {ViolationKind::kIgnoredFailure,
         Format("the program exited 0, though only %" PRIu64 " of %" PRIu64 " bytes were delivered",
                result_.fabric.bytes_placed, *norm_->work),
         "the program exited with success" + LastWords(outcome_.program_output)});
  }

  std::string WhyNeedless() const {
    if (fired_.empty()) return ", with no fault at all";
    if (IsPromisedToSurvive(request_, fired_)) return ", though --survives promises otherwise";
    if (FailsDespiteAPrecedent()) return ", though " + order_.trial.precedent;
    return ", though every fault was recoverable";
  }

  void FindFailedRestarts() {
    if (!Recoverable()) return;
    for (const std::string& what : result_.failed_restarts)
      found_.push_back({ViolationKind::kNeedlessFailure, what + WhyNeedless(), what});
  }

  // A peer fails too when the first does, so only the first is named.
  void FindNeedlessFailure() {
    const std::vector<const ProcessEnd*> processes = ProcessesOf(result_);
    const auto failed = std::ranges::find_if(
        processes, [&](const ProcessEnd* end) { return Judges(end->host) && end->failed(); });
    if (failed == processes.end()) return;
    if (!Recoverable() && !(*failed == &result_.program && FailsDespiteAPrecedent())) return;
    const bool has_hung = (result_.timed_out && !result_.unready.empty()) ||
                          WasEndedByAWrapper(**failed) || HungProcess() != nullptr;
    if (has_hung) return;
    const std::string what = result_.unready.empty()
                                 ? NameOf(**failed, result_) + " " + HowItEnded(**failed)
                                 : result_.unready;
    found_.push_back({ViolationKind::kNeedlessFailure, what + WhyNeedless(),
                      what + LastWords(*failed == &result_.program ? outcome_.program_output
                                                                   : outcome_.server_output)});
  }

  const Request& request_;
  const Norm* norm_;
  const Order& order_;
  const Outcome& outcome_;
  const RunResult& result_;
  const std::vector<sim::Rule>& fired_;

  std::vector<Found> found_;
  std::set<std::string> crashed_hosts_;
  // Each is set if a crash has ended that process, and not only a worker of it.
  bool has_program_crashed_ = false;
  bool has_server_crashed_ = false;
};

std::string OutcomeOf(const RunResult& result) {
  if (result.timed_out) return "timeout";
  if (WIFSIGNALED(result.program.wait_status)) return "killed";
  return std::ranges::any_of(ProcessesOf(result), &ProcessEnd::failed) ? "failed" : "ok";
}

}  // namespace

search::Judgement JudgeTrial(const Request& request, const Norm* norm, const Order& order,
                             const Outcome& outcome) {
  const search::Trial& trial = order.trial;
  const RunResult& result = outcome.result;
  search::Judgement judgement{.outcome = OutcomeOf(result)};
  NoteFaults(trial, result, norm, judgement);
  const std::vector<Found> all = Examiner(request, norm, order, outcome, judgement.fired).FindAll();
  if (all.empty()) return judgement;

  std::vector<search::Symptom>& symptoms = judgement.diagnosis.symptoms;
  for (const Found& found : all) {
    const std::string& short_gist = found.short_gist.empty() ? found.gist : found.short_gist;
    symptoms.push_back({found.kind, EscapeBytes(found.message),
                        CauseOf(found.kind, EscapeBytes(found.gist)),
                        CauseOf(found.kind, EscapeBytes(short_gist))});
  }
  const auto first_new = std::ranges::find_if(symptoms, [&](const search::Symptom& symptom) {
    return !request.baseline || !request.baseline->Accepts(symptom, judgement.diagnosis);
  });
  const size_t shown = first_new != symptoms.end() ? first_new - symptoms.begin() : 0;
  judgement.violation = {.kind = symptoms[shown].kind,
                         .message = symptoms[shown].message,
                         .seed = trial.seed,
                         .rules = judgement.fired,
                         .nic = trial.nic};
  judgement.cause = symptoms[shown].cause;
  judgement.evidence = EvidenceOf(outcome);
  judgement.evidence["stack"] = all[shown].stack;
  judgement.evidence["objects"] = all[shown].objects;
  if (norm != nullptr) judgement.evidence["story"] = TellStory(*norm, result, judgement);
  if (result.repeatability) judgement.steps = result.repeatability->steps;
  return judgement;
}

bool RanOutOfTime(const Request& request, const RunResult& result) {
  if (result.timed_out && !result.unready.empty()) return true;
  return (result.program.ran_out_of_time && request.Judges(result.program.host)) ||
         (result.probe && result.probe->ran_out_of_time) ||
         (result.check && result.check->ran_out_of_time);
}

bool DidLessWork(const Norm& norm, const RunResult& result) {
  return result.program.succeeded() && result.fabric.bytes_placed < norm.work.value_or(0);
}

}  // namespace simverbs::harness
