// Steers a search by words that name faults, hosts, events and calls. A plain value.
#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "simverbs/sim/fault.h"

namespace simverbs::sim {

class FaultFilter {
 public:
  // Each string may hold several words, with commas between them. A rule passes if it has no part
  // that `skip` names, and for each kind of word in `only`, a part that one of those names.
  // "disconnect" and "reject" are faults; the calls are "rdma_disconnect" and "rdma_reject".
  // Where a search `has_schedules`, "schedule" is a word too, and counts as a kind of fault.
  FaultFilter(const std::vector<std::string>& only, const std::vector<std::string>& skip,
              const std::vector<std::string>& hosts, bool has_schedules = false);

  // What is wrong with the first word that names nothing; empty if all do.
  const std::string& error() const { return error_; }
  bool Allows(const Rule& rule) const;
  bool SkipsSchedules() const { return !has_schedules_ || skip_.schedule; }
  bool AllowsSchedules() const;
  bool AsksOnlyForSchedules() const { return only_.schedule && !only_.names_faults(); }
  bool AsksFor(Effect effect) const { return only_.effects.contains(effect); }

  // Refuses further rules, whatever the words say.
  void Forbid(std::function<bool(const Rule&)> forbidden) { forbidden_ = std::move(forbidden); }

 private:
  struct Parts {
    bool HasEventOf(const Rule& rule) const;
    bool names_faults() const { return !effects.empty() || !triggers.empty() || !calls.empty(); }

    bool schedule = false;
    std::set<Effect> effects;
    std::set<std::string> hosts;
    std::set<Trigger> triggers;
    std::set<Call> calls;
  };

  void Read(const std::vector<std::string>& lists, const std::vector<std::string>& hosts,
            Parts& parts);
  void Add(std::string_view word, const std::vector<std::string>& hosts, Parts& parts);

  bool has_schedules_;
  Parts only_;
  Parts skip_;
  std::function<bool(const Rule&)> forbidden_;
  std::string error_;
};

}  // namespace simverbs::sim
