#include "backend_sim/core/core.h"

#include <algorithm>

#include "backend_sim/core/fabric.h"

namespace simverbs::sim {
namespace {

Gid WithSuffix(Gid gid, uint64_t suffix) {
  for (size_t i = 0; i < 8; ++i) gid[15 - i] |= static_cast<uint8_t>(suffix >> (8 * i));
  return gid;
}

Gid DefaultIpv4(uint32_t index) {
  constexpr uint32_t kInFirstSubnet = 254;
  return WithSuffix(
      {}, 0xffff'0000'0000 + (index < kInFirstSubnet ? 0xc0000201 + index : 0xc6120001 + index));
}

}  // namespace

Host& Core::AddHost(HostConfig config) {
  assert(hosts.size() < kMaxHosts && config.bits_per_second >= 1000);
  Host& host = *hosts.emplace_back(std::make_unique<Host>());
  host.index = static_cast<uint32_t>(hosts.size() - 1);
  if (config.name.empty()) config.name = "host" + std::to_string(host.index);
  host.guid = 0x0200'00ff'fe00'0001 + host.index;
  host.addresses = {DefaultIpv4(host.index), WithSuffix({0x20, 0x01, 0x0d, 0xb8}, host.index + 1)};
  for (const SocketAddress& address : config.addresses) {
    if (std::count(host.addresses.begin(), host.addresses.end(), address.ip) == 0)
      host.addresses.push_back(address.ip);
  }
  host.gids = {WithSuffix({0xfe, 0x80}, host.guid)};
  if (config.link_layer == LinkLayer::kEthernet) {
    host.gids.insert(host.gids.end(), host.addresses.begin(), host.addresses.end());
  } else {
    host.lid = static_cast<uint16_t>(host.index + 1);
  }
  hosts_by_address.emplace(host.gids[0], &host);
  for (const Gid& address : host.addresses) hosts_by_address.emplace(address, &host);
  // An address that was asked for beats another host's default.
  for (const SocketAddress& address : config.addresses) hosts_by_address[address.ip] = &host;

  host.time_per_byte = (uint64_t{8'000'000'000} << kByteTimeShift) / config.bits_per_second;
  host.transmit.Bind<ServeLink>(&host);
  host.doorbell_random = Random(seed, Stream::kDoorbell, host.index);
  host.psn_random = Random(seed, Stream::kPsn, host.index);
  host.cm_random = Random(seed, Stream::kCmDelay, host.index);
  host.config = std::move(config);
  return host;
}

void Core::AddObserver(Observer& observer) {
  observers.push_back(&observer);
  interests |= observer.interests();
}

[[gnu::noinline]] void Core::Schedule(Timer& timer, Time when) {
  timeouts.Cancel(timer);
  timer.when = when;
  timer.sequence = next_sequence++;
  timeouts.Insert(timer);
}

bool Core::RunEitherNext(Time limit) {
  Timer* timeout = timeouts.first();
  Timer& next = timeout != nullptr && timeout->Before(traffic.first()) ? *timeout : traffic.first();
  if (next.when > limit || next.when == kNever) return false;
  &next == timeout ? timeouts.Cancel(next) : traffic.PopFirst();
  now = next.when;
  next.fire(*this, next.owner);
  return true;
}

void Core::RunUntil(Time time) {
  while (RunNextEvent(time)) {
  }
  now = std::max(now, time);
}

[[gnu::noinline]] void Core::Emit(Record record) const {
  record.time = now;
  for (Observer* observer : observers) {
    if ((observer->interests() & MaskOf(record.kind)) != 0) observer->Observe(record);
  }
}

int Core::Report(const Host& host, MisuseKind kind, const std::string& text, int error) const {
  Emit({.kind = Record::kMisuse, .host = &host, .misuse = kind, .text = text});
  return error;
}

[[gnu::cold, gnu::noinline]] void Core::Raise(Host& host, Object* object, AsyncEvent event) {
  Emit({.kind = Record::kEvent, .host = &host, .text = Name(event)});
  sink.OnAsyncEvent(host, object, event);
}

[[gnu::cold, gnu::noinline]] void Tamper::Apply(uint64_t offset, std::span<std::byte> data) const {
  // Unsigned wrap-around puts positions before `offset` out of range too.
  for (const Patch& patch : patches) {
    for (size_t i = 0; i < patch.bytes.size(); ++i) {
      if (const uint64_t at = patch.offset + i - offset; at < data.size())
        data[at] = patch.bytes[i];
    }
  }
  if (!flipped_bit) return;
  if (const uint64_t at = *flipped_bit / 8 - offset; at < data.size())
    data[at] ^= std::byte{1} << (*flipped_bit % 8);
}

}  // namespace simverbs::sim
