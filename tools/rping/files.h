// The files that a run writes. All are checked before any is emptied, and before the run starts.
#pragma once

#include <fstream>

#include "absl/status/status.h"
#include "tools/rping/options.h"

namespace simverbs::rping {

class Files {
 public:
  // `inputs` are the scripts, which no output may overwrite.
  absl::Status Open(const Options& options, std::span<const std::string> inputs);
  // Says which could not be written in full.
  std::vector<std::string> Close();

  // Each is null unless it was asked for.
  std::ostream* trace();
  std::ostream* pcap() { return pcap_.IfOpen(); }
  std::ostream* html() { return html_.IfOpen(); }
  std::ostream* junit() { return junit_.IfOpen(); }

 private:
  struct Output {
    std::ostream* IfOpen() { return stream.is_open() ? &stream : nullptr; }

    std::string path;
    std::ofstream stream;
  };

  Output trace_;
  Output pcap_;
  Output html_;
  Output junit_;
};

// A reader sees the old content or the new, never a part.
absl::Status ReplaceFile(const std::string& path, const std::string& content);

}  // namespace simverbs::rping
