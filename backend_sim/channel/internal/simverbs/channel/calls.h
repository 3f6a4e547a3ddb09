// All that a process says to the server, over a Unix socket that keeps messages apart. It sends one
// call and waits for the reply; the server never speaks first.
//
//   call    Envelope, and the call's fields
//   reply   an errno; and if that is 0, the fields of the call's Reply
//
// Both ends come from one build, so the format has no version of its own. Only the start of Hello
// and Join must never change: their numbers, and the build's name as their first field. The reply
// to another build is EPROTO, and then the name of the server's.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "simverbs/channel/gpus.h"
#include "simverbs/channel/host_choice.h"
#include "simverbs/channel/verbs_calls.h"
#include "simverbs/channel/vm_calls.h"

namespace simverbs::channel {

// Where a process finds its fabric: the server's folder, which holds the socket.
inline constexpr char kFolderVariable[] = "SIMVERBS_RUN_FOLDER";
inline constexpr char kSocketFile[] = "/socket";
// Which of the commands that share a fabric a process descends from.
inline constexpr char kCommandVariable[] = "SIMVERBS_RUN_COMMAND";

// In place of an errno: a pause fault holds the host's programs, so ask again in a moment.
inline constexpr int kPaused = -1;

struct Envelope {
  uint8_t call = 0;   // Its place in AnyCall.
  uint32_t site = 0;  // As NameSite gave it; 0 for none.
  bool is_internal = false;
  SIMVERBS_FIELDS(call, site, is_internal)
};

// The memory that the server shares with all processes, which can only read it.
struct StatusPage {
  static constexpr size_t kWakeWords = 1024;

  // A futex word for each process, which changes after one of its CQs has got a completion.
  std::atomic<uint32_t> wake_words[kWakeWords];
  // The time of day, in nanoseconds, at which virtual time was 0. It never goes back.
  std::atomic<int64_t> epoch_ns;
  // The fabric adds 1 before it looks into the PostRings, and leaves the entries that show the new
  // value for next time. So whatever any process had posted before an entry is taken with it or
  // earlier, and a SEND never overtakes the receive that its peer said was there.
  std::atomic<uint32_t> pass;
  // A rule may now make a post fail or wait, so no post may go by a ring.
  std::atomic<bool> answers_every_post;
};

inline constexpr uint32_t kGidTableEntries = 8;
// The index of host0's interface, which is well above those of real ones.
inline constexpr uint32_t kFirstInterfaceIndex = 30'000;

// That of a host's interface, which has room for a packet of the port's MTU and its headers.
constexpr uint32_t InterfaceMtu(uint32_t port_mtu_bytes) {
  return port_mtu_bytes == 1024 ? 1500 : port_mtu_bytes + 104;
}

// Those of the files in /dev/infiniband, as the kernel encodes them: 10:58, and from 231:192 on.
inline constexpr uint64_t kCmDeviceNumber = 10 << 8 | 58;
constexpr uint64_t VerbsDeviceNumber(sim::DeviceIndex device) {
  const uint64_t minor = 192 + device;
  return (minor & 0xff) | 231 << 8 | (minor >> 8) << 20;
}

constexpr std::array<uint8_t, 6> MacOf(sim::DeviceIndex device) {
  return {2, 0, 0, 0, 0, static_cast<uint8_t>(device + 1)};
}

// What rules and reports call a device: its host's name, or among several rails "host0/1".
inline std::string RailName(const std::string& host, uint32_t rail, uint32_t rails) {
  return rails == 1 ? host : host + "/" + std::to_string(rail);
}

struct DeviceDescription {
  sim::DeviceIndex index = 0;
  sim::NodeIndex host = 0;
  std::string device{};
  std::string interface {};
  uint32_t interface_index = 0;
  std::vector<Gid> addresses{};  // The first is IPv4, and the second IPv6.
  DeviceLimits limits{};
  LinkLayer link_layer{};
  uint32_t mtu_bytes = 0;
  sim::Nic nic{};
  SIMVERBS_FIELDS(index, host, device, interface, interface_index, addresses, limits, link_layer,
                  mtu_bytes, nic)
};

// The first call. It comes with a descriptor of the process's /proc/self/mem, if that can be had,
// and its reply with one of the StatusPage. ENXIO for a host that the fabric lacks, EPROTO for
// another build.
struct Hello {
  struct Reply {
    uint64_t token = 0;  // A child that is forked from the process shows this.
    uint32_t wake_word = 0;
    uint32_t host_count = 0;
    uint32_t rails = 0;
    // TCP and UDP go by 127.x.y.0/23, where this is x and y; no two fabrics of a machine share it.
    uint16_t loopback_net = 0;
    std::vector<DeviceDescription> devices{};  // Those that the process sees.
    bool on_one_host = false;
    bool memory_reachable = false;
    GpuSettings gpus{};
    std::vector<std::string> gpu_bus_ids{};
    SIMVERBS_FIELDS(token, wake_word, host_count, rails, loopback_net, devices, on_one_host,
                    memory_reachable, gpus, gpu_bus_ids)
  };
  std::string build{};
  std::string program{};
  std::optional<sim::NodeIndex> host{};  // None is all.
  uint32_t command = 0;
  uint64_t parent_token = 0;
  uint64_t probe_address = 0;  // Of a byte that the server can try to read.
  SIMVERBS_FIELDS(build, program, host, command, parent_token, probe_address)
};

// Asks for nothing but an answer.
struct Ping {
  using Reply = Nothing;
};

// Tells where calls come from, and gets a number for that place.
struct NameSite {
  struct Frame {
    bool operator<(const Frame& other) const {
      return std::tie(address, file) < std::tie(other.address, other.file);
    }

    std::string file{};
    uint64_t address = 0;  // As the file's symbols have it.
    SIMVERBS_FIELDS(file, address)
  };
  static constexpr size_t kMostFrames = 6;
  using Reply = uint32_t;
  std::vector<Frame> frames{};  // The innermost first.
  SIMVERBS_FIELDS(frames)
};

using CallStack = std::vector<NameSite::Frame>;

// Opens /dev/infiniband/rdma_cm.
struct OpenCmChannel {
  using Reply = ChannelId;
};

struct CloseCmChannel {
  using Reply = Nothing;
  ChannelId channel{};
  SIMVERBS_FIELDS(channel)
};

// A write to that file, with a command of rdma/rdma_user_cm.h. EAGAIN where the kernel would block.
struct WriteCm {
  struct Reply {
    uint64_t address = 0;  // Where the command wants its response.
    std::string response{};
    SIMVERBS_FIELDS(address, response)
  };
  ChannelId channel{};
  std::string command{};
  SIMVERBS_FIELDS(channel, command)
};

// Brings the process's /sys and /dev up to date, and says in which folder they are.
struct PrepareFiles {
  using Reply = std::string;
};

// A TCP or UDP socket on one host that was bound to a wildcard, or that listens.
struct Socket {
  sim::NodeIndex host = 0;
  bool udp = false;
  uint16_t port = 0;
  SIMVERBS_FIELDS(host, udp, port)
};

enum class Wildcard : uint8_t { kNone, kIpv4, kIpv6Only, kBothFamilies };

struct NoteWildcard {
  using Reply = Nothing;
  Socket socket{};
  Wildcard wildcard{};
  SIMVERBS_FIELDS(socket, wildcard)
};

// Which wildcard a connection of that family would meet there.
struct FindWildcard {
  using Reply = Wildcard;
  Socket socket{};
  bool ipv6 = false;
  SIMVERBS_FIELDS(socket, ipv6)
};

// The process listens on a TCP port that a client on another host could know of.
struct NoteListening {
  using Reply = Nothing;
};

// A thread has entered a call that may block for a reason which the server cannot see. An empty
// `text` says that the call has returned.
struct NoteWait {
  using Reply = Nothing;
  int32_t thread = 0;
  std::string text{};
  SIMVERBS_FIELDS(thread, text)
};

// A process of the run makes a fault strike now, for simverbs-run --inject.
struct Inject {
  struct Reply {
    std::string mistake{};  // Empty unless the fault was refused.
    bool has_struck = false;
    SIMVERBS_FIELDS(mistake, has_struck)
  };
  std::string fault{};  // What follows the colon in a rule.
  SIMVERBS_FIELDS(fault)
};

// The preload library's function that makes that call. It gives the status for --inject, and puts
// any complaint in `message`, which has room for `room` bytes.
inline constexpr char kInjectFunction[] = "simverbs_inject";
using InjectFunction = int(const char* fault, char* message, size_t room);

// One request on a socket of NETLINK_ROUTE or NETLINK_RDMA.
struct Netlink {
  static constexpr size_t kLongestRequest = 32768;

  // How much the real kernel's answer to the same request is to add.
  enum class Machine : uint8_t { kNothing, kLoopback, kAll };

  struct Reply {
    std::vector<std::string> messages{};  // With no sequence number, port or closing message.
    int32_t error = 0;                    // If the real kernel adds nothing either.
    Machine machine{};
    SIMVERBS_FIELDS(messages, error, machine)
  };
  int32_t protocol = 0;
  std::string request{};
  SIMVERBS_FIELDS(protocol, request)
};

// A misuse report, with those that were like it.
struct Finding {
  static constexpr size_t kMostCallers = 3;

  bool is_note() const { return severity != sim::record::Severity::kMisuse; }

  sim::MisuseKind kind{};
  sim::record::Severity severity{};
  std::string host{};
  std::string text{};
  std::string program{};
  int32_t pid = 0;
  std::string function{};
  std::string line{};       // "server.c:120", where the program has debugging information.
  std::string requester{};  // For a peer's request, the host where the program posted it.
  uint64_t count = 0;
  uint32_t command = 0;
  // Where an earlier call made this one a mistake: the frames of both, the innermost first.
  std::vector<std::string> stack{};
  std::vector<std::string> earlier_stack{};
  std::vector<std::string> callers{};  // As OwnFunctionsIn names them.
  bool is_of_a_failure = false;        // Its process had ended, and not with an exit of 0.
  SIMVERBS_FIELDS(kind, severity, host, text, program, pid, function, line, requester, count,
                  command, stack, earlier_stack, callers, is_of_a_failure)
};

// The live objects of one kind that a program on one host has made in one place.
struct Holding {
  std::string host{};
  std::string program{};
  sim::ObjectKind kind{};
  CallStack made_in{};
  uint32_t count = 0;
  uint32_t connected = 0;  // Of queue pairs, those that know of nothing wrong with their peer.
  SIMVERBS_FIELDS(host, program, kind, made_in, count, connected)
};

// A place from which a live process has called a verb.
struct ReachedSite {
  std::string host{};
  std::string program{};
  CallStack stack{};
  SIMVERBS_FIELDS(host, program, stack)
};

struct Holdings {
  std::vector<Holding> objects{};
  std::vector<ReachedSite> sites{};
  std::vector<std::string> hosts_with_dead_peers{};  // As linux_model::System::HasDeadPeer.
  SIMVERBS_FIELDS(objects, sites, hosts_with_dead_peers)
};

struct FiredRule {
  std::string rule{};
  CallStack fired_in{};  // Where it first did; empty unless that was in a call.
  Time first_at{};
  Time last_at{};
  SIMVERBS_FIELDS(rule, fired_in, first_at, last_at)
};

// That of one device. `listens`, `has_listened` and `calls` are for its whole host.
struct HostStatus {
  sim::NodeIndex host = 0;
  std::string name{};
  bool listens = false;
  bool has_listened = false;  // At any time since a fault last ended its processes.
  uint64_t calls =
      0;  // Those of the verbs and the connection manager, by processes on this host alone.
  sim::Counters counters{};
  bool is_dead = false;  // It was removed, or its host has crashed.
  VmStage vm{};
  SIMVERBS_FIELDS(host, name, listens, has_listened, calls, counters, is_dead, vm)
};

// A process that has opened a device.
struct DeviceUser {
  int32_t pid = 0;
  std::string program{};
  std::string host{};  // Empty for one that is on every host.
  uint32_t command = 0;
  Time opened_at{};
  std::optional<Time> ended_at{};
  bool may_have_failed = false;  // It has ended, and is not known to have exited with 0.
  bool has_had_a_qp = false;
  // It only listens for connections, or it has had neither a connection nor a fault.
  bool awaits_a_peer = false;
  CallStack last_call{};
  SIMVERBS_FIELDS(pid, program, host, command, opened_at, ended_at, may_have_failed, has_had_a_qp,
                  awaits_a_peer, last_call)
};

// A time for which a fault kept a host, or one rail of it, out of service.
struct Outage {
  std::string host{};
  sim::Effect effect{};
  Time from{};
  std::optional<Time> until{};  // Nothing if it has not ended.
  SIMVERBS_FIELDS(host, effect, from, until)
};

// How a fabric stands.
struct Snapshot {
  std::vector<HostStatus> hosts{};
  std::vector<Finding> findings{};
  uint64_t omitted_notes = 0;  // Those for which there was no room.
  uint64_t omitted_misuses = 0;
  std::vector<std::string> unfired_rules{};
  bool tampered = false;                // A rule has fired that can make a peer's request wrong.
  std::vector<std::string> problems{};  // What fails the run, strict or not.
  std::vector<std::string> waits{};     // What each live process is waiting for.
  uint32_t own_processes = 0;           // The live ones that descend from the command which asks.
  bool used = false;
  std::vector<DeviceUser> device_users{};
  uint64_t data_packets = 0;  // All but the connection manager's, since that command came.
  Time now{};
  std::vector<sim::SwitchPortStatus> switch_ports{};  // Those that have been used.
  std::vector<std::string> pfc_deadlocks{};
  std::vector<std::string> reorderings{};  // What may explain a failure, each with its device.
  std::vector<std::string> vm_hosts{};     // Those that are, or have been, virtual machines.
  std::vector<KernelBug> kernel_bugs{};

  // What a search needs, and only the command that made the fabric is told.
  std::vector<FiredRule> fired_rules{};
  std::vector<std::string> parts_in_use{};  // As Census::parts.
  uint64_t bytes_placed = 0;                // In the memory of processes, or in virtual machines.
  std::vector<Outage> outages{};
  bool has_ip_traffic = false;  // In a deterministic run, two hosts have talked TCP or UDP.
  bool unreliable = false;      // There has been a UC or UD queue pair.
  SIMVERBS_FIELDS(hosts, findings, omitted_notes, omitted_misuses, unfired_rules, tampered,
                  problems, waits, own_processes, used, device_users, data_packets, now,
                  switch_ports, pfc_deadlocks, reorderings, vm_hosts, kernel_bugs, fired_rules,
                  parts_in_use, bytes_placed, outages, has_ip_traffic, unreliable)
};

// In place of Hello, from a simverbs-run that shares the fabric. EINVAL for rules that do not
// parse.
struct Join {
  struct Reply {
    std::string folder{};
    uint32_t command = 0;
    std::string settings{};
    uint32_t host_count = 0;
    SIMVERBS_FIELDS(folder, command, settings, host_count)
  };
  std::string build{};
  SIMVERBS_FIELDS(build)
};

struct AddRules {
  using Reply = Nothing;
  std::string script{};
  SIMVERBS_FIELDS(script)
};

// The fabric as it concerns the command that has joined. A reply must fit in one message, so it has
// one page of the findings and one of the device users.
struct Inspect {
  static constexpr size_t kPageLength = 20;
  using Reply = Snapshot;
  bool with_waits = false;
  uint32_t page = 0;
  SIMVERBS_FIELDS(with_waits, page)
};

// From then on, the processes of that command which end have their leaks forgiven.
struct ForgiveLeaks {
  using Reply = Nothing;
};

using AnyCall = std::variant<
    Hello, Ping, Join, AddRules, Inspect, ForgiveLeaks, NameSite, ReportMisuse, PrepareFiles,
    NoteWildcard, FindWildcard, NoteListening, NoteWait, Inject, Netlink, OpenCmChannel,
    CloseCmChannel, WriteCm, ListDevices, OpenDevice, QueryPort, QueryGids, ReadClock,
    TakeAsyncEvent, AllocatePd, RegisterMr, RegisterDmaBuf, ReregisterMr, LosePages,
    FlushDeviceMemory, AllocateMw, OpenXrcd, CreateChannel, TakeCqEvent, CreateCq, ResizeCq, ArmCq,
    RefillCq, CreateSrq, ModifySrq, CreateQp, ModifyQp, QueryQp, AttachMulticast, DetachMulticast,
    CreateAh, OpenPostRing, FindRoom, Wake, PostSend, PostReceive<sim::QpHandle>,
    PostReceive<sim::SrqHandle>, Destroy<sim::ContextHandle>, Destroy<sim::PdHandle>,
    Destroy<sim::MrHandle>, Destroy<sim::MwHandle>, Destroy<sim::XrcdHandle>, Destroy<ChannelId>,
    Destroy<sim::CqHandle>, Destroy<sim::SrqHandle>, Destroy<sim::QpHandle>, Destroy<sim::AhHandle>,
    PrefetchPages, AttachVm, OpenWire, NoteVmStage, ReportKernelBug>;

template <typename Call, size_t kIndex = 0>
constexpr uint8_t NumberOf() {
  if constexpr (std::is_same_v<Call, std::variant_alternative_t<kIndex, AnyCall>>) {
    return kIndex;
  } else {
    return NumberOf<Call, kIndex + 1>();
  }
}

static_assert(NumberOf<Hello>() == 0 && NumberOf<Join>() == 2);

// What a call came to. `value` means something only without an error.
template <typename Reply>
struct Answer {
  int error = 0;
  Reply value{};
  int fd = -1;                // A descriptor that goes with it.
  std::string other_build{};  // With EPROTO: the server's, if it has said.
};

template <typename Call>
std::string Encode(const Call& call, uint32_t site = 0, bool is_internal = false) {
  Writer writer;
  writer.Put(Envelope{NumberOf<Call>(), site, is_internal});
  writer.Put(call);
  return std::move(writer).bytes();
}

template <typename Reply>
Answer<Reply> DecodeAnswer(std::string_view bytes) {
  Answer<Reply> answer;
  Reader reader(bytes);
  reader.Get(answer.error);
  if (answer.error == 0) reader.Get(answer.value);
  // A rule can fail any call with EPROTO too.
  if (answer.error == EPROTO && !reader.finished()) reader.Get(answer.other_build);
  if (!reader.finished()) answer.error = EPROTO;
  return answer;
}

// What Hello and Join must show: the release, and a hash of the simulator's source.
const char* BuildName();

}  // namespace simverbs::channel
