#include "tools/rping/files.h"

#include <unistd.h>

#include <filesystem>
#include <iostream>

#include "backend_sim/faults/words.h"
#include "simverbs/errors.h"

namespace simverbs::rping {
namespace {

namespace fs = std::filesystem;

std::string TemporaryFor(const std::string& path) {
  return path + "." + std::to_string(getpid()) + ".tmp";
}

// Finds out without creating or changing anything. A file that is `replaced` needs its folder.
absl::Status CheckWritable(const std::string& flag, const std::string& path, bool replaced) {
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  const std::string what = flag + ": cannot write " + path;
  if (fs::is_directory(status)) return ErrnoStatus(EISDIR, what);
  if (replaced && fs::exists(status) && !fs::is_regular_file(status))
    return absl::InvalidArgumentError(what + ": it is not a regular file");
  const std::string needed = fs::exists(status) && !replaced
                                 ? path
                                 : (fs::absolute(path, ignored).parent_path() / ".").string();
  return ErrnoStatus(access(needed.c_str(), W_OK) == 0 ? 0 : errno, what);
}

}  // namespace

absl::Status Files::Open(const Options& options, std::span<const std::string> inputs) {
  struct Wanted {
    const char* flag;
    const std::string& path;
    Output* output;
  };
  const Wanted wanted[] = {{"--trace", options.trace, &trace_},
                           {"--pcap", options.pcap, &pcap_},
                           {"--html", options.html, &html_},
                           {"--junit", options.junit, &junit_},
                           {"--stats-file", options.stats_file, nullptr},
                           {"--ready-file", options.ready_file, nullptr}};
  std::error_code ignored;
  const auto real_path = [&](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
  };
  std::vector<fs::path> taken;
  for (const std::string& input : inputs) taken.push_back(real_path(input));
  for (const Wanted& file : wanted) {
    if (file.path.empty() || (file.path == "-" && file.output != nullptr)) continue;
    SIMVERBS_RETURN_IF_ERROR(CheckWritable(file.flag, file.path, file.output == nullptr));
    if (fs::is_other(fs::status(file.path, ignored))) continue;
    if (std::count(taken.begin(), taken.end(), real_path(file.path)) != 0)
      return absl::InvalidArgumentError(std::string(file.flag) + ": " + file.path +
                                        " is also a script or another output");
    taken.push_back(real_path(file.path));
  }
  // Only creating a file shows whether it can be; appending empties none.
  for (const Wanted& file : wanted) {
    if (file.path.empty() || file.path == "-" || fs::exists(file.path, ignored)) continue;
    // Whoever watches for a file that is replaced must never see it empty.
    const std::string trial = file.output == nullptr ? TemporaryFor(file.path) : file.path;
    if (!std::ofstream(trial, std::ios::app))
      return ErrnoStatus(errno, std::string(file.flag) + ": cannot write " + file.path);
    fs::remove(real_path(trial), ignored);
  }
  for (const Wanted& file : wanted) {
    if (file.output == nullptr) continue;
    file.output->path = file.path;
    if (file.path.empty() || file.path == "-") continue;
    file.output->stream.open(file.path, std::ios::binary);
    if (!file.output->stream)
      return ErrnoStatus(errno, std::string(file.flag) + ": cannot write " + file.path);
  }
  // One left by an earlier server would say "ready" too soon.
  if (!options.ready_file.empty()) fs::remove(options.ready_file, ignored);
  return absl::OkStatus();
}

std::ostream* Files::trace() { return trace_.path == "-" ? &std::cout : trace_.IfOpen(); }

std::vector<std::string> Files::Close() {
  std::vector<std::string> failures;
  for (Output* output : {&trace_, &pcap_, &html_, &junit_}) {
    if (!output->stream.is_open()) continue;
    errno = 0;
    output->stream.close();
    if (!output->stream)
      failures.emplace_back(
          ErrnoStatus(errno != 0 ? errno : EIO, "could not write all of " + output->path)
              .message());
  }
  return failures;
}

absl::Status ReplaceFile(const std::string& path, const std::string& content) {
  const std::string temporary = TemporaryFor(path);
  std::ofstream out(temporary);
  out << content;
  out.close();
  if (out && std::rename(temporary.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const int error = errno != 0 ? errno : EIO;
  std::remove(temporary.c_str());
  return ErrnoStatus(error, "could not write " + path);
}

}  // namespace simverbs::rping
