#include "backend_sim/observe/trace.h"

#include "backend_sim/core/format.h"
#include "backend_sim/core/objects.h"

namespace simverbs::sim {

std::string Describe(const Record& record) {
  const std::string text(record.text);
  const std::string operation(record.receive ? "RECV" : Name(record.opcode));
  const std::string queue = record.qp != 0 ? Format("qp %u", record.qp) : "srq";
  switch (record.kind) {
    case Record::kPosted:
      return Format("post %s id 0x%" PRIx64 " %s, ", operation.c_str(), record.id, queue.c_str()) +
             Count(record.length, "byte");
    case Record::kRetired: {
      const Completion& completion = *record.completion;
      return Format("%s %s id 0x%" PRIx64 " %s, ", record.silent ? "retire" : "complete",
                    operation.c_str(), completion.id, queue.c_str()) +
             (completion.ok() ? Count(completion.length, "byte")
                              : std::string(Name(completion.status)));
    }
    case Record::kPacketSent: return "tx " + Describe(*record.packet);
    case Record::kPacketArrived: return "rx " + Describe(*record.packet);
    case Record::kPacketLost: return "lost " + Describe(*record.packet) + ": " + text;
    case Record::kQpState: return queue + " to " + text;
    case Record::kEvent: return "event " + text;
    case Record::kFault: return "FAULT " + text;
    default: return "MISUSE " + text;
  }
}

void TraceWriter::Observe(const Record& record) {
  const int64_t ns = record.time.count();
  out_ << Format("%9" PRId64 ".%03" PRId64 " us  %-7s ", ns / 1000, ns % 1000,
                 record.host->config.name.c_str())
       << Describe(record) << '\n';
}

void TraceHasher::Observe(const Record& record) {
  const auto add = [this](auto... values) {
    ((hash_ = Mix(hash_ + static_cast<uint64_t>(values) + 1)), ...);
  };
  add(record.time.count(), record.kind, record.host->index, record.qp, record.opcode, record.id,
      record.length);
  if (const Completion* completion = record.completion)
    add(completion->id, completion->status, completion->length);
  if (const Packet* packet = record.packet)
    add(packet->op, packet->psn, packet->syndrome, packet->payload_bytes, packet->key,
        packet->address);
  for (const char c : record.text) add(static_cast<unsigned char>(c));
}

}  // namespace simverbs::sim
