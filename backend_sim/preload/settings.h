// How simverbs-run and the preload library talk: through a folder that the environment names.
// The runner leaves the settings there, and each process of the program adds to the journal as it
// goes, so that what it has to say survives a crash.
#pragma once

#include <cstdint>
#include <iomanip>
#include <istream>
#include <ostream>
#include <string>

namespace simverbs::preload {

inline constexpr char kFolderVariable[] = "SIMVERBS_RUN_FOLDER";
inline constexpr char kSettingsFile[] = "/settings";
inline constexpr char kJournalFile[] = "/journal";

struct Settings {
  uint32_t devices = 1;
  uint64_t seed = 1;
  uint32_t mtu_bytes = 4096;
  bool infiniband = false;
  std::string rules{};  // A script.
  std::string trace{};  // Absolute paths; empty for none. A trace to "-" goes to stdout.
  std::string pcap{};
};

inline std::ostream& operator<<(std::ostream& out, const Settings& s) {
  return out << s.devices << ' ' << s.seed << ' ' << s.mtu_bytes << ' ' << s.infiniband << ' '
             << std::quoted(s.rules) << std::quoted(s.trace) << std::quoted(s.pcap);
}

inline std::istream& operator>>(std::istream& in, Settings& s) {
  return in >> s.devices >> s.seed >> s.mtu_bytes >> s.infiniband >> std::quoted(s.rules) >>
         std::quoted(s.trace) >> std::quoted(s.pcap);
}

// The first character of a journal's line.
enum class Entry : char {
  kStarted = 's',
  kMisuse = 'm',
  kRefusedPeer = 'r',  // A misuse, unless a fault had tampered with the request.
  kFired = 'f',        // A rule, the first time.
  kWriteFailed = 'w',
};

}  // namespace simverbs::preload
