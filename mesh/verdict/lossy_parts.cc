#include "lossy_parts.h"

#include <map>
#include <numeric>

namespace simverbs::mesh {
namespace {

std::optional<uint32_t> PartAt(const Table& table, PartKind kind, Nic end, Nic other) {
  const std::optional<uint32_t> own = table.SwitchOf(end);
  const bool leaves_its_switch = table.CrossesUplinks(end, other);
  switch (kind) {
    case PartKind::kNic: return end.node * table.shape().rails + end.rail;
    case PartKind::kNode: return end.node;
    case PartKind::kUplinks: return leaves_its_switch ? own : std::nullopt;
    case PartKind::kSwitch: return table.switches().size() > 1 ? own : std::nullopt;
    case PartKind::kAllUplinks: return leaves_its_switch ? std::optional(0U) : std::nullopt;
    case PartKind::kRail: return end.rail;
    default: return 0;
  }
}

}  // namespace

size_t NumberOfParts(const Table& table, PartKind kind) {
  switch (kind) {
    case PartKind::kNic: return size_t{table.shape().nodes} * table.shape().rails;
    case PartKind::kNode: return table.shape().nodes;
    case PartKind::kUplinks:
    case PartKind::kSwitch: return table.switches().size();
    case PartKind::kRail: return table.shape().rails;
    default: return 1;
  }
}

CrossedParts PartsCrossedBy(const Table& table, PartKind kind, const Loss& trial) {
  return {PartAt(table, kind, trial.from, trial.to), PartAt(table, kind, trial.to, trial.from)};
}

std::vector<uint32_t> PartsInCommon(const Table& table, PartKind kind,
                                    const std::vector<Loss>& losses) {
  std::map<uint32_t, size_t> counts;
  for (const Loss& loss : losses) {
    ForEachPart(table, kind, loss,
                [&](uint32_t part, bool /*has_sender*/, bool /*has_receiver*/) { ++counts[part]; });
  }
  std::vector<uint32_t> parts;
  for (const auto& [part, count] : counts) {
    if (count == losses.size()) parts.push_back(part);
  }
  return parts;
}

Suspect SuspectAt(const Table& table, PartKind kind, uint32_t part,
                  const std::vector<Loss>& losses) {
  const Shape& shape = table.shape();
  switch (kind) {
    case PartKind::kNic: return NicOrItsNode(shape, {part / shape.rails, part % shape.rails});
    case PartKind::kNode: return {.kind = Suspect::Kind::kNode, .node = part};
    // Where all the losses are between the same two switches, the uplinks may be either's.
    case PartKind::kUplinks: return UplinksOf(PartsInCommon(table, kind, losses));
    case PartKind::kSwitch: return {.kind = Suspect::Kind::kSwitch, .switch_index = part};
    case PartKind::kAllUplinks: {
      std::vector<uint32_t> switches(table.switches().size());
      std::iota(switches.begin(), switches.end(), 0);
      return UplinksOf(switches);
    }
    case PartKind::kRail: return {.kind = Suspect::Kind::kRail, .rail = part};
    case PartKind::kFabric: break;
  }
  return {.kind = Suspect::Kind::kFabric};
}

}  // namespace simverbs::mesh
