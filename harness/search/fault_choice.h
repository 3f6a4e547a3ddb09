// Which faults a search of whole programs tries, for how long, and which of them a right program
// must survive.
#pragma once

#include <chrono>
#include <vector>

#include "search/norm.h"

namespace simverbs::harness {

// The longest that a fault lasts, but for the outages of --survives.
inline constexpr Duration kLongestFault = std::chrono::milliseconds(20);

// How late a scout makes something. That outlasts the timeouts of up to a minute.
inline constexpr Duration kLongWait = std::chrono::seconds(65);

// A program that has not tried again for this long is taken to have stopped trying.
inline constexpr Duration kLongestBackoff = std::chrono::seconds(130);

// These two are for a rule as the catalogue has it.
// Whether it would show nothing about a right program, or take too long to.
bool IsUnfair(const Request& request, const sim::Rule& rule, const sim::FaultFilter& asked);
Duration DurationInASearch(const Request& request, const sim::Rule& rule);

// The faults that a sweep tries at the event which `when` names, for its first occurrence.
std::vector<sim::Rule> FaultsAtEvent(const Request& request, const sim::Rule& when,
                                     const sim::Census& census, const sim::FaultFilter& filter);
// Whether it is one of the few that are tried first at each place, and then followed up. Between
// them they lead a program into most of its error paths.
bool IsScouting(const sim::Rule& rule);
// The scouts that make a peer wait at that event for kLongWait.
std::vector<sim::Rule> LongWaitsAt(const sim::Rule& when, const sim::FaultFilter& filter);

// Whether it makes something later than any program need expect, which nobody has promised to
// survive.
bool IsALongWait(const Request& request, const sim::Rule& rule);
// Whether these strike again and again, for as long as a program keeps trying.
bool KeepStriking(const std::vector<sim::Rule>& rules);

// The faults that no verb could set off: stray connections, and outages of the hosts that talk only
// TCP or UDP.
std::vector<sim::Rule> TimedFaults(const Request& request, const Norm& norm,
                                   const sim::FaultFilter& filter);

// Whether the user has promised, with --survives, that the system outlasts these faults.
bool IsPromisedToSurvive(const Request& request, const std::vector<sim::Rule>& fired);

// The host that a fault of a whole host strikes.
std::string VictimOf(const sim::Rule& rule);

// A pause of the program's host, at the point where `fault` first strikes.
sim::Rule PauseInPlaceOf(const sim::Rule& fault, Duration length, const Request& request);

}  // namespace simverbs::harness
