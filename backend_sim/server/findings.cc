#include "findings.h"

#include <algorithm>
#include <string>
#include <utility>

#include "simverbs/server/symbols.h"
#include "simverbs/text/words.h"

namespace simverbs::server {

std::vector<std::string> Findings::StackOf(sim::ProcessHandle process, uint64_t site) const {
  const auto found = processes_.find(process);
  if (found == processes_.end() || site == 0 || site > found->second->sites.size()) return {};
  std::vector<std::string> stack;
  for (const wire::NameSite::Frame& frame : found->second->sites[site - 1].frames) {
    const SourcePlace place = Locate(frame);
    if (IsProgramsOwn(frame) && !place.is_from_a_header())
      stack.push_back(place.line.empty() ? place.name() : place.name() + " at " + place.line);
    if (place.function == "main") break;
  }
  return stack;
}

void Findings::Observe(const sim::Record& record) {
  const auto& misused = std::get<sim::record::Misused>(record.what);
  const bool leak = misused.kind == sim::MisuseKind::kLeak;
  // The number in a leak's report is what it has to say.
  Key key{record.device, misused.process, misused.site,
          leak ? std::string(misused.text) : WithoutNumbers(misused.text)};
  if (const auto known = places_.find(key); known != places_.end()) {
    wire::Finding& earlier = findings_[known->second];
    // A suspicion that has come true is not a second mistake.
    if (earlier.severity >= misused.severity) ++earlier.count;
    earlier.severity = std::max(earlier.severity, misused.severity);
    return;
  }
  if (findings_.size() >= kMaxKept) {
    ++omitted_;
    return;
  }

  places_.emplace(std::move(key), findings_.size());
  wire::Finding& finding =
      findings_.emplace_back(wire::Finding{.kind = misused.kind,
                                           .severity = misused.severity,
                                           .host = core_.device(record.device).config.name,
                                           .text = std::string(misused.text),
                                           .count = 1});
  if (misused.requester != sim::kNoDevice)
    finding.requester = core_.device(misused.requester).config.name;
  if (misused.earlier_site != 0) {
    finding.stack = StackOf(misused.process, misused.site);
    finding.earlier_stack = StackOf(misused.earlier_process, misused.earlier_site);
  }
  const auto process = processes_.find(misused.process);
  if (process == processes_.end()) return;
  const Client& client = *process->second;
  finding.program = client.program;
  finding.pid = client.pid;
  finding.command = client.command;
  if (misused.site == 0 || misused.site > client.sites.size()) return;
  const SourcePlace place = Locate(client.sites[misused.site - 1]);
  finding.function = place.name();
  finding.line = place.line;
}

}  // namespace simverbs::server
