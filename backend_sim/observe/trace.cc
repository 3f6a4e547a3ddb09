#include "simverbs/observe/trace.h"

#include <cinttypes>
#include <string>
#include <string_view>
#include <variant>

#include "simverbs/core/random.h"
#include "simverbs/text/format.h"

namespace simverbs::sim {
namespace {

using Kind = Event::Kind;

std::string QueueName(uint32_t qp) { return qp != 0 ? Format("qp %u", qp) : "srq"; }
std::string OperationName(bool receive, Opcode opcode) {
  return std::string(receive ? "RECV" : Name(opcode));
}

const char* ReasonFor(record::Loss loss) {
  switch (loss) {
    case record::Loss::kSenderDown: return "the sender is down";
    case record::Loss::kNoSuchHost: return "no host has that address";
    case record::Loss::kFault: return "dropped by a fault";
    case record::Loss::kReceiverDown: return "the receiver is down";
  }
  return "";
}

std::string CmEventText(const record::CmEventRaised& raised) {
  return std::string(Name(raised.type)) +
         (raised.status != 0 ? Format(" status %d", raised.status) : "");
}

Event PacketEvent(Kind kind, const char* verb, const Packet& packet) {
  Event event{.kind = kind,
              .label = ShortName(packet) + (packet.is_cm() ? "" : Format(" psn %u", packet.psn)),
              .text = verb + Describe(packet),
              .packet = packet.serial};
  if (packet.route.destination != kNoHost) event.destination = packet.route.destination;
  return event;
}

Event Plain(Kind kind, const char* prefix, std::string_view label) {
  return {.kind = kind, .label = std::string(label), .text = prefix + std::string(label)};
}

struct InWords {
  Event operator()(const record::Posted& posted) const {
    const std::string operation = OperationName(posted.receive, posted.opcode);
    return {.kind = Kind::kPost,
            .label = "post " + operation + Format(" %u B", posted.length),
            .text = Format("post %s id 0x%" PRIx64 " %s, ", operation.c_str(), posted.id,
                           QueueName(posted.qp).c_str()) +
                    Count(posted.length, "byte")};
  }

  Event operator()(const record::Retired& retired) const {
    const Completion& completion = retired.completion;
    const std::string operation = OperationName(retired.receive, retired.opcode);
    const std::string opening =
        Format("%s %s id 0x%" PRIx64 " %s, ", retired.silent ? "retire" : "complete",
               operation.c_str(), completion.id, QueueName(retired.qp).c_str());
    if (!completion.ok()) {
      const std::string status(Name(completion.status));
      return {.kind = Kind::kFailedCompletion,
              .label = operation + " " + status,
              .text = opening + status};
    }
    return {.kind = retired.silent ? Kind::kUnsignalledSuccess : Kind::kCompletion,
            .label = operation + " done",
            .text = opening + Count(completion.length, "byte")};
  }

  Event operator()(const record::PacketSent& sent) const {
    return PacketEvent(Kind::kPacketSent, "tx ", sent.packet);
  }
  Event operator()(const record::PacketArrived& arrived) const {
    return PacketEvent(Kind::kPacketArrived, "rx ", arrived.packet);
  }

  Event operator()(const record::PacketLost& lost) const {
    Event event = PacketEvent(Kind::kPacketLost, "lost ", lost.packet);
    event.text += std::string(": ") + ReasonFor(lost.why);
    return event;
  }

  Event operator()(const record::QpMoved& moved) const {
    return Plain(Kind::kQpState, "", QueueName(moved.qp) + " to " + std::string(Name(moved.state)));
  }

  Event operator()(const record::AsyncEventRaised& raised) const {
    return Plain(Kind::kAsyncEvent, "event ", Name(raised.event));
  }
  Event operator()(const record::CmEventRaised& raised) const {
    return Plain(Kind::kCmEvent, "event ", CmEventText(raised));
  }
  Event operator()(const record::FaultFired& fired) const {
    return Plain(Kind::kFault, "FAULT ", ToString(fired.rule));
  }
  Event operator()(const record::Misused& misused) const {
    return Plain(Kind::kMisuse, "MISUSE ", misused.text);
  }

  // The kinds that are not traced.
  Event operator()(const auto& /*other*/) const { return {}; }
};

// All that the hash takes from a record.
struct Facts {
  uint64_t kind = 0;
  uint32_t qp = 0;
  Opcode opcode = Opcode::kSend;
  uint64_t id = 0;
  uint32_t length = 0;
  const Completion* completion = nullptr;
  const Packet* packet = nullptr;
  std::string text{};
};

struct FactsOf {
  Facts operator()(const record::Posted& r) const { return {0, r.qp, r.opcode, r.id, r.length}; }
  Facts operator()(const record::Retired& r) const {
    return {.kind = 1, .qp = r.qp, .opcode = r.opcode, .completion = &r.completion};
  }
  Facts operator()(const record::PacketSent& r) const { return {.kind = 2, .packet = &r.packet}; }
  Facts operator()(const record::PacketLost& r) const {
    return {.kind = 3, .packet = &r.packet, .text = ReasonFor(r.why)};
  }
  Facts operator()(const record::PacketArrived& r) const {
    return {.kind = 4, .packet = &r.packet};
  }
  Facts operator()(const record::QpMoved& r) const {
    return {.kind = 5, .qp = r.qp, .text = std::string(Name(r.state))};
  }
  Facts operator()(const record::AsyncEventRaised& r) const {
    return {.kind = 6, .text = std::string(Name(r.event))};
  }
  Facts operator()(const record::CmEventRaised& r) const {
    return {.kind = 6, .text = CmEventText(r)};
  }
  Facts operator()(const record::FaultFired& r) const {
    return {.kind = 7, .text = ToString(r.rule)};
  }
  Facts operator()(const record::Misused& r) const {
    return {.kind = 8, .text = std::string(r.text)};
  }
  Facts operator()(const auto& /*other*/) const { return {}; }
};

}  // namespace

Event EventOf(const Record& record) {
  Event event = std::visit(InWords(), record.what);
  event.time = record.time;
  event.host = record.host;
  return event;
}

void TraceWriter::Observe(const Record& record) {
  const int64_t ns = record.time.count();
  out_ << Format("%9" PRId64 ".%03" PRId64 " us  %-7s ", ns / 1000, ns % 1000,
                 core_.host(record.host).config.name.c_str()) +
              EventOf(record).text + '\n';
}

void TraceHasher::Observe(const Record& record) {
  const auto add = [this](auto... values) {
    ((hash_ = Mix(hash_ + static_cast<uint64_t>(values) + 1)), ...);
  };
  const Facts facts = std::visit(FactsOf(), record.what);
  add(record.time.count(), facts.kind, record.host, facts.qp, facts.opcode, facts.id, facts.length);
  if (const Completion* completion = facts.completion)
    add(completion->id, completion->status, completion->length);
  if (const Packet* packet = facts.packet)
    add(packet->opcode(), packet->psn, packet->syndrome, packet->payload_bytes, packet->key,
        packet->address);
  for (const char c : facts.text) add(static_cast<unsigned char>(c));
}

}  // namespace simverbs::sim
