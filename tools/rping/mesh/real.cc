// --mesh on real devices: the nodes that have this machine's addresses.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/strings/str_format.h"
#include "local_addresses.h"
#include "mesh/commands.h"
#include "mesh/metrics.h"
#include "monitor.h"
#include "option_values.h"
#include "run.h"
#include "simverbs/errors.h"
#include "simverbs/output/files.h"
#include "simverbs/protocol/ipoib.h"
#include "simverbs/text/words.h"

namespace simverbs::tools::rping {
namespace {

std::optional<SocketAddress> LookUp(const std::string& word, mesh::Nic /*nic*/) {
  SocketAddress address;
  return SetAddress(address, {word}, AF_UNSPEC).empty() ? std::optional(address) : std::nullopt;
}

// There are several where one machine plays more than one node.
absl::StatusOr<std::vector<uint32_t>> FindOwnNodes(const mesh::Cluster& cluster,
                                                   const Options& options, Backend& backend) {
  std::set<uint32_t> nodes;
  std::string own;
  for (const SocketAddress& address : LocalAddresses()) {
    if (options.device && !GoesBy(backend.LookUpRoute(address, address), *options.device)) continue;
    if (const std::optional<mesh::Nic> nic = cluster.NicAt(address.ip)) nodes.insert(nic->node);
    if (!address.is_loopback() && address.scope == 0)
      own += (own.empty() ? "" : ", ") + ToString(address.ip);
  }
  if (!nodes.empty()) return std::vector(nodes.begin(), nodes.end());
  std::string unknown;
  for (uint32_t node = 0; node < cluster.shape().nodes && unknown.empty(); ++node) {
    if (!cluster.address({node, 0}))
      unknown = "; the name " + Quote(cluster.word({node, 0})) + " does not resolve here";
  }
  if (protocol::HasInfiniBand(backend)) unknown += ". " + std::string(protocol::kIpoibAdvice);
  return absl::InvalidArgumentError(absl::StrFormat(
      "%s has no line with an address of %s, which has %s%s", options.mesh,
      options.device ? options.device->name : "this machine", own.empty() ? "none" : own, unknown));
}

double SecondsSince1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

mesh::Settings RealSettingsOf(const Plan& plan) {
  mesh::Settings settings = MeshSettingsOf(plan);
  settings.run = absl::StrFormat("%.0f.%d", 1000 * SecondsSince1970(), getpid());
  settings.clock = SecondsSince1970;
  return settings;
}

// mpirun ends every rank as soon as one fails, which would make the slower nodes look dead.
bool LauncherEndsJobOnFailure() {
  return std::getenv("OMPI_COMM_WORLD_RANK") != nullptr ||
         std::getenv("HYDI_CONTROL_FD") != nullptr;
}

class RealMesh final : public Task {
 public:
  RealMesh(const Plan& plan, const mesh::Cluster& cluster, std::span<const uint32_t> own,
           Backend& backend)
      : options_(plan.options), shape_(cluster.shape()), settings_(RealSettingsOf(plan)) {
    const std::vector<Backend*> backends(shape_.rails, &backend);
    for (const uint32_t index : own) {
      nodes_.emplace_back(cluster, index, settings_, backends,
                          [this](const mesh::Line& line) { OnLine(line); });
      nodes_.back().on_change = [this] { changed_ = true; };
    }
  }

  Progress Poll(Time now) override {
    // A signal that comes just before a wait does not end it.
    constexpr Duration kLongestWait = std::chrono::milliseconds(200);
    if (StopRequested()) return {.done = true};
    Progress all{.done = true, .deadline = now + kLongestWait};
    for (mesh::Node& node : nodes_) {
      for (uint32_t rail = 0; rail < shape_.rails; ++rail)
        all = mesh::Both(all, node.task(rail).Poll(now));
    }
    all.progressed |= std::exchange(changed_, false);
    if (!options_.every)
      progress_.ShowCount(pairs_, nodes_.size() * shape_.pairs() / shape_.nodes, "pairs");
    return all;
  }

  int ExitStatus() {
    progress_.Clear();
    if (options_.every) return kPassed;
    if (StopRequested()) return kFailed;
    return (passed_ || LauncherEndsJobOnFailure()) && !write_failed_ ? kPassed : kFailed;
  }

 private:
  static bool IsGood(const mesh::Line& line) {
    if (const auto* pair = std::get_if<mesh::PairResult>(&line.what))
      return !pair->failed() && pair->missed_limit.empty();
    if (const auto* load = std::get_if<mesh::LoadResult>(&line.what))
      return load->ending.outcome == protocol::Outcome::kOk;
    const auto* port = std::get_if<mesh::PortNews>(&line.what);
    return port == nullptr ||
           (port->listener.outcome == protocol::Outcome::kOk && port->missed_limit.empty());
  }

  void OnLine(const mesh::Line& line) {
    progress_.Clear();
    std::fputs(ToJson(line).c_str(), stdout);
    FlushStandardOutput();
    passed_ &= IsGood(line);
    if (std::holds_alternative<mesh::PairResult>(line.what)) ++pairs_;
    if (options_.files.prometheus.empty()) return;
    totals_.Add(line);
    open_rounds_[line.nic.node].push_back(line);
    if (!std::holds_alternative<mesh::Ended>(line.what)) return;
    last_rounds_[line.nic.node] = std::exchange(open_rounds_[line.nic.node], {});
    WriteMetrics();
  }

  void WriteMetrics() {
    std::vector<mesh::Line> lines;
    for (const auto& [node, round] : last_rounds_)
      lines.insert(lines.end(), round.begin(), round.end());
    const absl::Status status =
        ReplaceFile(options_.files.prometheus,
                    ToPrometheus(lines, totals_, std::ranges::all_of(lines, IsGood)));
    if (!status.ok() && !write_failed_) absl::FPrintF(stderr, "rping: %s\n", status.message());
    write_failed_ = !status.ok();
  }

  const Options& options_;
  const mesh::Shape& shape_;
  const mesh::Settings settings_;
  ProgressLine progress_;
  // By node.
  std::map<uint32_t, std::vector<mesh::Line>> open_rounds_;
  std::map<uint32_t, std::vector<mesh::Line>> last_rounds_;
  NodeTotals totals_;
  uint64_t pairs_ = 0;
  bool changed_ = false;
  bool passed_ = true;
  bool write_failed_ = false;
  std::deque<mesh::Node> nodes_;
};

}  // namespace

absl::StatusOr<int> RunMeshNodes(const Plan& plan) {
  const Options& options = plan.options;
  mesh::HostsFile hosts;
  mesh::Cluster cluster;
  SIMVERBS_ASSIGN_OR_RETURN(hosts, ReadHostsOf(options));
  SIMVERBS_ASSIGN_OR_RETURN(cluster, mesh::Cluster::Make(hosts, options.cross_rail, LookUp));
  const absl::StatusOr<std::unique_ptr<Backend>> backend = OpenRealBackend();
  if (const absl::Status status = backend.ok() ? (*backend)->Devices().status() : backend.status();
      !status.ok()) {
    absl::FPrintF(stderr, "rping: %s; `rping --list-devices` says more\n", status.message());
    return kNoConnection;
  }
  std::vector<uint32_t> own;
  SIMVERBS_ASSIGN_OR_RETURN(own, FindOwnNodes(cluster, options, **backend));
  // Once is enough for all the nodes.
  for (const std::string& warning : own[0] == 0 ? hosts.warnings : std::vector<std::string>())
    absl::FPrintF(stderr, "rping: warning: %s\n", warning);

  CatchSignals();
  RealMesh mesh(plan, cluster, own, **backend);
  Run(**backend, mesh);
  return mesh.ExitStatus();
}

}  // namespace simverbs::tools::rping
