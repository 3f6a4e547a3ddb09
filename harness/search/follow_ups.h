// What a scout's run shows to be worth trying next. A scout is a scenario with one fault, or a
// control with which another scenario is to be compared.
#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "search/agenda.h"
#include "search/landmarks.h"
#include "search/norm.h"

namespace simverbs::harness {

// What is kept of a scout's run.
struct Scouted {
  search::Trial trial{};
  server::Course course{};
  bool has_survived = false;  // The program exited with 0, and did all of its work.
  bool have_all_fired = false;
  bool has_a_violation = false;
};

// Takes in the scouts of one NIC. What it adds depends only on them, and on their order.
class FollowUps {
 public:
  // It adds further scouts to `scouts`, and all else to `rest`.
  FollowUps(const Request& request, const Norm& norm, const sim::FaultFilter& filter,
            Agenda& scouts, Agenda& rest);

  void Learn(const Scouted& scout);

 private:
  void AddFaultsDuringRecovery(const Scouted& scout);
  void AddSecondFaults(const Scouted& scout, const server::Landmark& event, Novelty novelty);
  void AddLateArrivals(const Scouted& scout);
  void AddLastingFault(const Scouted& scout);
  void AddRecurrence(const Scouted& scout);
  void AddOtherOutages(const Scouted& scout);
  void AddRestartThatIsHeardLate(const Scouted& outage);
  void CompareOutage(const Scouted& control, const sim::Rule& outage);
  void CompareRecurrence(const Scouted& control);
  bool HasReconnected(const Scouted& scout) const;

  const Request& request_;
  const Norm& norm_;
  const sim::FaultFilter& filter_;
  Agenda& scouts_;
  Agenda& rest_;
  KnownLandmarks known_;
  KnownLandmarks redone_;  // On a second connection.
  // The same, for each kind of first fault and its host.
  std::map<std::pair<sim::Effect, std::string>, KnownLandmarks> redone_after_;
  // The rules of each control that is yet to be learnt from, and the outage that it is for.
  std::vector<std::pair<std::vector<sim::Rule>, sim::Rule>> outages_by_control_;
};

}  // namespace simverbs::harness
