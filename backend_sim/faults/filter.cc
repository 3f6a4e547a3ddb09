#include "simverbs/faults/filter.h"

#include <algorithm>
#include <sstream>
#include <string>
#include <string_view>
#include <vector>

#include "simverbs/faults/traits.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {

FaultFilter::FaultFilter(const std::vector<std::string>& only, const std::vector<std::string>& skip,
                         const std::vector<std::string>& hosts, bool has_schedules)
    : has_schedules_(has_schedules) {
  Read(only, hosts, only_);
  Read(skip, hosts, skip_);
}

void FaultFilter::Read(const std::vector<std::string>& lists, const std::vector<std::string>& hosts,
                       Parts& parts) {
  for (std::string list : lists) {
    std::ranges::replace(list, ',', ' ');
    std::istringstream words(list);
    bool any = false;
    for (std::string word; error_.empty() && words >> word; any = true) Add(word, hosts, parts);
    if (!any && error_.empty()) error_ = "expected a fault, a host, an event or a call";
  }
}

void FaultFilter::Add(std::string_view word, const std::vector<std::string>& hosts, Parts& parts) {
  std::vector<std::string_view> valid;
  const auto is = [&](std::string_view name) {
    valid.push_back(name);
    return SameWord(word, name);
  };
  if (has_schedules_ && is("schedule")) {
    parts.schedule = true;
    return;
  }
  for (const EffectTraits& row : kEffects) {
    if (!is(row.word)) continue;
    parts.effects.insert(row.effect);
    return;
  }
  for (const std::string& host : hosts) {
    if (!is(host)) continue;
    parts.hosts.insert(Lower(host));
    return;
  }
  for (const TriggerTraits& row : kTriggers) {
    if (!is(row.word)) continue;
    parts.triggers.insert(row.trigger);
    return;
  }
  for (const CallTraits& row : kCalls) {
    const std::string name(row.word);
    if (!is(row.word) && !SameWord(word, "ibv_" + name) && !SameWord(word, "rdma_" + name))
      continue;
    parts.calls.insert(row.call);
    return;
  }
  error_ = UnknownWord("fault, host, event or call", word, valid);
}

bool FaultFilter::Parts::HasEventOf(const Rule& rule) const {
  return triggers.contains(rule.trigger) ||
         (rule.trigger == Trigger::kCall && calls.contains(rule.call));
}

bool FaultFilter::AllowsSchedules() const {
  return !SkipsSchedules() && (only_.schedule || !only_.names_faults());
}

bool FaultFilter::Allows(const Rule& rule) const {
  if (AsksOnlyForSchedules() || (forbidden_ && forbidden_(rule))) return false;
  if (skip_.effects.contains(rule.effect) || skip_.HasEventOf(rule)) return false;
  if (!only_.effects.empty() && !only_.effects.contains(rule.effect)) return false;
  if ((!only_.triggers.empty() || !only_.calls.empty()) && !only_.HasEventOf(rule)) return false;
  const auto allows_host = [&](const std::string& host) {
    if (host.empty()) return true;
    // A host's name stands for all of its rails too.
    const auto is_among = [name = Lower(host)](const auto& names) {
      return names.contains(name) || names.contains(name.substr(0, name.find('/')));
    };
    return !is_among(skip_.hosts) && (only_.hosts.empty() || is_among(only_.hosts));
  };
  return allows_host(rule.host) && allows_host(rule.target);
}

}  // namespace simverbs::sim
