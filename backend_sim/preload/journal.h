// All that a process writes: the journal, the trace and the capture. The runtime owns it, and
// uses it under its lock.
#pragma once

#include <fstream>
#include <optional>
#include <set>

#include "backend_sim/core/core.h"
#include "backend_sim/observe/pcap.h"
#include "backend_sim/observe/trace.h"
#include "backend_sim/preload/settings.h"

namespace simverbs::preload {

class Journal final : public sim::Observer {
 public:
  // With no `folder` there is no runner, and misuse reports go straight to stderr.
  Journal(sim::Core& core, const char* folder, const Settings& settings);

  void Flush();

  uint32_t interests() const override {
    return sim::MaskOf(sim::Record::kMisuse, sim::Record::kFault);
  }
  void Observe(const sim::Record& record) override;

 private:
  struct Output {
    std::string path;
    std::ofstream stream;
  };

  void Write(Entry entry, const std::string& text);

  std::string path_;
  std::set<std::string, std::less<>> fired_;
  size_t misuses_ = 0;

  Output trace_;
  Output pcap_;
  std::optional<sim::TraceWriter> trace_writer_;
  std::optional<sim::PcapWriter> pcap_writer_;
};

}  // namespace simverbs::preload
