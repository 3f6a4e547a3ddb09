// Runs a search's trials as whole programs, within its budget, and shows how far it has got.
//
// A run gets a second look where the first could mislead. One that meets a time limit of our own
// guessing is given far longer, and one that fails beside other runs is made again alone.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "search/call_site_coverage.h"
#include "search/judge.h"
#include "search/workers.h"
#include "simverbs/output/progress_line.h"

namespace simverbs::harness {

class ProgramRunner final : public search::Runner {
 public:
  explicit ProgramRunner(const Request& request);

  // Call it before any other run. It makes one run of `trial` if the standard input is a stream.
  void RecordInput(const search::Trial& trial);
  Input& input() { return workers_.input(); }

  // Fewer than `count` if the time runs out, or a signal comes.
  std::vector<Outcome> RunWithoutFaults(const search::Trial& trial, uint64_t count);
  // The later trials on its NIC are judged by it.
  void AddNorm(const Norm& norm) { norms_[norm.reference.trial.nic] = norm; }
  // Null if the runs without faults have failed there.
  const Norm* NormOf(const search::Trial& trial) const;
  // With `is_patient`, it has the longest limits that the trial could get.
  Order OrderFor(const search::Trial& trial, bool is_patient = false) const;

  void Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) override;
  // As Run for Purpose::kExplore, and `take` is shown each run too.
  using TakeRun = std::function<void(uint64_t index, search::Judgement, const RunResult&)>;
  void Scout(const std::vector<search::Trial>& trials, const TakeRun& take);
  // Makes each trial with a harmless pause in place of its faults. A program that then does less
  // work goes by the clock, as a timed benchmark does.
  void TestWhetherWorkVaries(std::span<const search::Trial> trials);

  // Once a run could not be started, no other is.
  const absl::Status& status() const { return status_; }
  bool interrupted() const { return workers_.interrupted(); }
  bool work_varies() const { return work_varies_; }
  // What the trials of the plan have done, as Diagnosis::fault.
  const std::set<std::string>& faults_tried() const { return faults_tried_; }
  const CallSiteCoverage& call_sites() const { return call_sites_.coverage(); }
  // The trials in which the program failed before any fault had struck, and which so tested
  // nothing.
  uint64_t derailed() const { return derailed_; }
  bool has_had_busy_servers() const { return has_had_busy_servers_; }

 private:
  struct Look {
    Order order;
    search::Judgement judgement;
    RunResult result;
    bool was_alone = false;
    bool has_derailed = false;
  };

  // The trials of the plan leave that part of the budget for what comes after them.
  void KeepPartOfBudget(int one_in);
  void RunOrders(uint64_t count, const Workers::Make& make, const Workers::Take& take,
                 const Workers::Deadlines& deadlines, const char* things, uint64_t earlier = 0);
  void RunTrials(Purpose purpose, uint64_t count, const Make& make,
                 const std::function<void(uint64_t index, Look look)>& take);
  // Each of these returns the order for a second look, if one is needed.
  std::optional<Order> CheckHang(uint64_t index, bool ran_out_of_time, Look& look);
  std::optional<Order> CheckCrowding(uint64_t index, const Look& look);
  void TestWhetherWorkVaries(search::Trial trial, Duration pause);
  bool HasDerailed(const search::Judgement& judgement, const search::Trial& trial,
                   const RunResult& result) const;
  bool IsNew(const search::Judgement& judgement) const;
  void Record(const search::Judgement& judgement, const Norm& norm, const RunResult& result);

  const Request& request_;
  Workers workers_;
  ProgressLine progress_;
  Workers::Deadlines trials_deadlines_;
  Time end_ = kNever;
  std::map<sim::Nic, Norm> norms_;
  absl::Status status_;

  // By index, the first looks at the runs that are having a second.
  std::map<uint64_t, Look> impatient_looks_;
  std::map<uint64_t, search::Judgement> crowded_looks_;
  std::set<std::string> true_hangs_;  // Causes that more time did not cure.
  std::set<std::string> seen_alone_;  // As Diagnosis::Key.
  std::set<std::string> seen_only_beside_others_;

  std::set<std::string> new_causes_;
  std::set<std::string> faults_tried_;
  CallSiteCounter call_sites_;
  uint64_t scenarios_ = 0;  // Those of the stages that are over.
  uint64_t derailed_ = 0;
  bool work_varies_ = false;
  bool has_had_busy_servers_ = false;
};

}  // namespace simverbs::harness
