#include "backend_sim/preload/journal.h"

#include <sys/stat.h>

#include <cstdio>
#include <iostream>

#include "backend_sim/observe/misuse_log.h"

namespace simverbs::preload {

Journal::Journal(sim::Core& core, const char* folder, const Settings& settings) {
  core.AddObserver(*this);
  if (folder == nullptr) return;
  path_ = std::string(folder) + kJournalFile;
  Write(Entry::kStarted, "");
  // Of several processes, the first to use the simulator gets the files.
  if (mkdir((std::string(folder) + "/claimed").c_str(), 0700) != 0) return;
  const auto open = [](Output& output, const std::string& path) {
    output.path = path;
    if (!path.empty()) output.stream.open(path, std::ios::binary);
    return !path.empty();
  };
  if (settings.trace == "-") {
    core.AddObserver(trace_writer_.emplace(std::cout));
  } else if (open(trace_, settings.trace)) {
    core.AddObserver(trace_writer_.emplace(trace_.stream));
  }
  if (open(pcap_, settings.pcap)) core.AddObserver(pcap_writer_.emplace(pcap_.stream));
}

void Journal::Flush() {
  for (Output* output : {&trace_, &pcap_}) {
    if (!output->path.empty() && !output->stream.flush())
      Write(Entry::kWriteFailed, std::exchange(output->path, ""));
  }
}

void Journal::Observe(const sim::Record& record) {
  if (record.kind == sim::Record::kFault) {
    if (fired_.emplace(record.text).second) Write(Entry::kFired, std::string(record.text));
  } else if (++misuses_ <= sim::MisuseLog::kMaxKept || record.misuse == sim::MisuseKind::kLeak) {
    Write(record.misuse == sim::MisuseKind::kRemoteKey ? Entry::kRefusedPeer : Entry::kMisuse,
          record.host->config.name + ": " + std::string(record.text));
  }
}

// The file is opened for each line, because programs close descriptors that they do not know.
void Journal::Write(Entry entry, const std::string& text) {
  if (path_.empty()) {
    std::fprintf(stderr, "simverbs: %s\n", text.c_str());
  } else {
    std::ofstream(path_, std::ios::app) << static_cast<char>(entry) + text + '\n';
  }
}

}  // namespace simverbs::preload
