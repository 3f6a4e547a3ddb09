// What speaks against a part of the cluster besides its pairs: its hardware, its counters, and what
// it did under load. A finding goes to the suspect that covers its part, or else makes a new one.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "dropouts.h"
#include "losses.h"
#include "simverbs/mesh/suspects.h"
#include "simverbs/text/display.h"

namespace simverbs::mesh {

inline std::string GigabitsText(double gbps) { return RateText(1e9 * gbps); }

struct Finding {
  const char* cause = "";
  std::string why{};
  std::string advice{};
};

class Findings {
 public:
  Findings(const Table& table, const IdleFlows& idle_flows, std::vector<Suspect> suspects);

  // `part` has only its kind and what that applies to.
  void AddFor(Suspect part, const Finding& finding);
  // Where those are all of a rail's, a switch's or a node's, that is accused in their place.
  void AddForNics(const std::map<Nic, Finding>& by_place);
  // The same, and the flows of those NICs are then held against no other part.
  void SetAside(const std::map<Nic, Finding>& by_place);
  // The whole fabric, if that is all of them.
  void AddForRails(const std::map<uint32_t, Finding>& by_place);

  // Whether a suspect is that part already.
  bool Has(const Suspect& part) const;
  // Whether it was set aside, or the pairs alone had made it a suspect or a part of one.
  bool WasSuspect(Nic nic) const { return earlier_.contains(nic); }
  bool CrossesSuspectUplinks(Nic from, Nic to) const;
  bool CrossesAnOutage(Nic from, const LoadResult& flow) const;
  std::vector<Suspect> Take() { return std::move(suspects_); }

  const Table& table;
  const IdleFlows& idle_flows;

 private:
  bool Covers(const Suspect& suspect, const Suspect& part) const;

  std::vector<Suspect> suspects_;
  std::set<Nic> earlier_;
};

// The counters of the NIC that rose during the run; none if its line is missing.
const std::vector<PortCounter>& CountersOf(const Table& table, Nic nic);

// hardware_findings.cc: odd NICs, errors of links, and rates that are below the links'.
void AddHardwareFindings(Findings& findings);
// For a rail on which even the faster of `what`, such as "pairs", get only `gbps`.
Finding BelowLinkRate(const char* what, double gbps, double link_gbps);

// load_findings.cc: missing ECN, too little uplink, and rails and senders that are slow under load.
void AddLoadFindings(Findings& findings);

// loss_findings.cc: missing PFC, and other losses under load.
void AddLossFindings(Findings& findings, const std::vector<LossSite>& sites);

// outage_findings.cc: the nodes that froze, and the parts that were cut off for a while.
void AddStandstills(Findings& findings);
void AddOutageFindings(Findings& findings);
inline constexpr char kCutOff[] = "cut-off";
inline constexpr char kWhereToLookForACutOff[] =
    "Look for a link that went down, an adapter that was reset or takes almost nothing, or a host "
    "that froze.";

// receiver_findings.cc: each returns whether it found any.
bool AddStorms(Findings& findings);
bool AddSlowReceivers(Findings& findings);
// The NICs that paused their switch, and not because they were given more than they could take.
std::vector<Nic> StormSources(const Table& table);
bool WasLongPaused(const PortResult& port);

}  // namespace simverbs::mesh
