#include "simverbs/sim/world.h"

#include <bit>
#include <cstdio>
#include <cstdlib>

#include "simulation.h"
#include "simverbs/observe/pcap.h"
#include "simverbs/sim/script.h"
#include "simverbs/text/words.h"

namespace simverbs::sim {

World::World(uint64_t seed) : simulation_(std::make_unique<Simulation>(seed)) {}
World::~World() = default;

absl::StatusOr<Backend*> World::TryAddHost(HostConfig config) {
  const auto refuse = [](const char* why) { return absl::InvalidArgumentError(why); };
  if (!std::has_single_bit(config.mtu_bytes) || config.mtu_bytes < 256 || config.mtu_bytes > 4096)
    return refuse("mtu_bytes must be 256, 512, 1024, 2048 or 4096");
  if (config.bits_per_second < 1000) return refuse("bits_per_second must be at least 1000");
  if (config.latency < Duration::zero() || config.latency > kMaxDuration)
    return refuse("latency must be from 0 to a year");
  if (config.max_message_bytes > 1U << 30) return refuse("max_message_bytes must be at most 1 GiB");
  if (simulation_->core.host_count() == Core::kMaxHosts) return refuse("the world is full");
  return &simulation_->AddHost(std::move(config));
}

Backend& World::AddHost(HostConfig config) {
  const absl::StatusOr<Backend*> host = TryAddHost(std::move(config));
  if (!host.ok()) {
    std::fprintf(stderr, "simverbs: World::AddHost: %s\n",
                 std::string(host.status().message()).c_str());
    std::abort();
  }
  return **host;
}

SocketAddress World::AddressOf(const Backend& host, uint16_t port, bool ipv6) const {
  return {static_cast<const SimBackend&>(host).host.addresses[ipv6 ? 1 : 0], port};
}

absl::Status World::Inject(const Rule& rule) {
  if (!IsWellFormed(rule)) return absl::InvalidArgumentError(WhyInvalid(rule));
  if (const std::string why = WhyInvalid(rule); !why.empty())
    return absl::InvalidArgumentError(ToString(rule) + ": " + why);
  simulation_->injector().Add(rule);
  return absl::OkStatus();
}

absl::Status World::Inject(std::string_view script) {
  Script parsed = ParseScript(script);
  if (parsed.error) return absl::InvalidArgumentError(ToString(*parsed.error, "script"));
  for (Rule& rule : parsed.rules) simulation_->injector().Add(std::move(rule));
  return absl::OkStatus();
}

void World::Spawn(Backend& host, Task& task) {
  simulation_->Spawn(static_cast<SimBackend&>(host), task);
}
void World::Cancel(Backend& host, Task& task) {
  simulation_->Cancel(static_cast<SimBackend&>(host), task);
}

void World::Wake(Backend& host) { simulation_->MakeReady(static_cast<SimBackend&>(host)); }

RunResult World::Run() { return simulation_->Run(kNever, UINT64_MAX); }
RunResult World::RunUntil(Time time) { return simulation_->Run(time, UINT64_MAX); }
RunResult World::RunSteps(uint64_t steps) { return simulation_->Run(kNever, steps); }

RunResult World::RunSteps(uint64_t steps, Time until) { return simulation_->Run(until, steps); }

Time World::Now() const { return simulation_->core.now(); }
Time World::NextEventTime() const { return simulation_->core.NextEventTime(); }
uint64_t World::seed() const { return simulation_->core.seed(); }
bool World::Crashed(const Backend& host) const {
  return static_cast<const SimBackend&>(host).host.crashed;
}

const Counters& World::CountersOf(const Backend& host) const {
  return static_cast<const SimBackend&>(host).host.counters;
}

std::vector<Rule> World::UnfiredRules() const {
  return simulation_->rules ? simulation_->rules->Unfired() : std::vector<Rule>();
}
const std::vector<Misuse>& World::misuses() const { return simulation_->misuse_log.reports(); }
const std::vector<Misuse>& World::notes() const { return simulation_->misuse_log.notes(); }

std::vector<std::string> World::Waits() const { return simulation_->Waits(); }

void World::ReportLeaks() { simulation_->core.ReportLeaks({}, false); }
void World::WatchBuffers(bool on) { simulation_->watch_buffers = on; }

void World::TraceTo(std::ostream& out) {
  simulation_->Attach(std::make_unique<TraceWriter>(simulation_->core, out));
}
void World::CaptureTo(std::ostream& out) { simulation_->Attach(std::make_unique<PcapWriter>(out)); }
void World::AddObserver(Observer& observer) {
  simulation_->Attach(std::make_unique<EventRelay>(observer));
}
void World::StartTraceHash() { simulation_->core.AddObserver(simulation_->hasher); }
uint64_t World::trace_hash() const { return simulation_->hasher.hash(); }

}  // namespace simverbs::sim
