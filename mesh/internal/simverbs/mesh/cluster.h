// The nodes of a cluster and their addresses, from a hosts file. Plain values, safe on any thread.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "simverbs/address.h"

namespace simverbs::mesh {

inline constexpr uint32_t kMaxNodes = 4096;
inline constexpr uint32_t kMaxRails = 32;
inline constexpr uint64_t kMaxPairs = 20'000'000;
inline constexpr size_t kMaxNameBytes = 64;
inline constexpr size_t kMaxHostsFileBytes = size_t{8} << 20;

// Both count from 0, in the order of the file.
struct Nic {
  // NOLINTNEXTLINE(modernize-use-nullptr): it mistakes the 0 in the compiler's own comparison.
  auto operator<=>(const Nic&) const = default;

  uint32_t node = 0;
  uint32_t rail = 0;
};

// Which ordered pairs of NICs a run has. Those of one node never make a pair.
struct Shape {
  bool operator==(const Shape&) const = default;

  uint32_t rails_per_peer() const { return cross_rail ? rails : 1; }
  uint64_t pairs() const { return uint64_t{nodes} * rails * (nodes - 1) * rails_per_peer(); }
  bool within_limits() const {
    return nodes >= 2 && nodes <= kMaxNodes && rails >= 1 && rails <= kMaxRails &&
           pairs() <= kMaxPairs;
  }
  bool Has(Nic nic) const { return nic.node < nodes && nic.rail < rails; }
  bool HasPair(Nic from, Nic to) const {
    return Has(from) && Has(to) && from.node != to.node && (cross_rail || from.rail == to.rail);
  }

  uint32_t nodes = 0;
  uint32_t rails = 0;
  bool cross_rail = false;
};

struct HostsLine {
  size_t number = 0;
  std::string name{};
  std::vector<std::string> rails{};  // An address or a host name for each.
};

// INVALID_ARGUMENT says what is wrong, and starts with the `file` and the line's number.
absl::StatusOr<std::vector<HostsLine>> ParseHosts(std::string_view text, const std::string& file);
absl::StatusOr<std::vector<HostsLine>> ReadHosts(const std::string& file);

class Cluster {
 public:
  // Gives the address that a word of the file stands for.
  using Resolver = std::function<std::optional<SocketAddress>(const std::string& word, Nic nic)>;

  // It fails as ParseHosts does.
  static absl::StatusOr<Cluster> Make(const std::vector<HostsLine>& lines, const std::string& file,
                                      bool cross_rail, const Resolver& resolve);

  const Shape& shape() const { return shape_; }
  const std::string& name(uint32_t node) const { return names_[node]; }
  const SocketAddress& address(Nic nic) const {
    return addresses_[nic.node * shape_.rails + nic.rail];
  }
  std::optional<Nic> NicAt(const Gid& address) const;

 private:
  Shape shape_;
  std::vector<std::string> names_;
  std::vector<SocketAddress> addresses_;
  std::map<Gid, Nic> nics_;
};

}  // namespace simverbs::mesh
