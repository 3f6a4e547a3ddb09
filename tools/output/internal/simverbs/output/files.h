// The files that a run writes. All are checked before any is emptied, and before the run starts.
#pragma once

#include <fstream>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace simverbs::tools {

// What the command line asks for. Each is a path, or empty; a trace to "-" goes to stdout.
struct OutputPaths {
  std::string trace{};
  std::string pcap{};
  std::string html{};
  std::string junit{};
  // These three are replaced whole, with ReplaceFile.
  std::string stats_file{};
  std::string ready_file{};
  std::string prometheus{};
};

// Why `value` cannot be the name of an output; empty if it can. Most likely a flag has taken the
// place of a name that was left out.
std::string WhyNotAFileName(std::string_view value);

class Files {
 public:
  // No output may be one of `inputs`, the standard input, a program or another output, by any link.
  static absl::Status Check(const OutputPaths& paths, std::span<const std::string> inputs);
  // Makes that check, and then empties the files.
  absl::Status Open(const OutputPaths& paths, std::span<const std::string> inputs);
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

// Call it first. Where stdin, stdout or stderr is closed, the next file to be opened would take its
// number, and get what was meant for it. Each then stays unusable, and closed to child processes.
void ReserveStandardDescriptors();

}  // namespace simverbs::tools
