// Runs a search's trials as whole programs, within its budget, and shows how far it has got.
#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "search/judge.h"
#include "simverbs/output/progress_line.h"

namespace simverbs::tools::runner {

class ProgramRunner final : public search::Runner {
 public:
  explicit ProgramRunner(const Request& request);

  // Fewer than `count` if the time runs out, or a signal comes.
  std::vector<Outcome> RunWithoutFaults(const search::Trial& trial, uint64_t count);
  // The later trials on its NIC are judged by it.
  void AddNorm(const Norm& norm) { norms_[norm.reference.trial.nic] = norm; }
  Order OrderFor(const search::Trial& trial) const;

  void Run(Purpose purpose, uint64_t count, const Make& make, const Take& take) override;

  // Once a run could not be started, no other is.
  const absl::Status& status() const { return status_; }
  bool interrupted() const { return workers_.interrupted(); }
  bool work_varies() const { return work_varies_; }

 private:
  void RunOrders(uint64_t count, const Workers::Make& make, const Workers::Take& take,
                 Time deadline, const char* things);
  void Announce(const search::Judgement& judgement);

  const Request& request_;
  Workers workers_;
  ProgressLine progress_;
  Time end_ = kNever;
  Time end_of_trials_ = kNever;
  std::map<sim::Nic, Norm> norms_;
  std::set<std::string> new_causes_;
  absl::Status status_;
  bool work_varies_ = false;
};

}  // namespace simverbs::tools::runner
