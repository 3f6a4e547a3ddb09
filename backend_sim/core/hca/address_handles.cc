// Where datagrams go: address handles, and multicast groups.
#include <algorithm>
#include <cerrno>

#include "fabric/routes.h"
#include "hca/hca.h"

namespace simverbs::sim {
namespace {

constexpr size_t kMaxGroupsOfAQp = 1024;

int CheckGroup(const Qp& qp, const Gid& group, uint16_t lid) {
  const auto refuse = [&](const char* why) {
    return Report(qp, MisuseKind::kBadCall,
                  Format("QP %u is attached to or detached from ", qp.number) + why, EINVAL);
  };
  if (qp.transport->connected) return refuse("a multicast group, which only UD has");
  if (!IsMulticast(group)) return refuse("a GID that is not a multicast group's");
  if (!qp.host->is_roce() && (lid < kFirstMulticastLid || lid == 0xffff))
    return refuse("a LID that is not a multicast group's");
  return 0;
}

}  // namespace

Made<AhHandle> Core::CreateAh(PdHandle handle, const Path& path) {
  Pd* pd = Find(*state_, handle);
  if (pd == nullptr) return {.error = EINVAL};
  Host& host = *pd->host;
  if (const int error = Enter(host, Call::kCreateAh)) return {.error = error};
  if (const int error = CheckPath(host, path, "an address handle")) return {.error = error};
  Ah* ah = Create(state_->ahs, host, pd->context, ObjectKind::kAh);
  if (ah == nullptr) return {.error = ENOMEM};
  ah->pd = pd;
  ah->route = FindRoute(host, path);
  ++pd->users;
  return {AhHandle{ah->handle}};
}

int Core::Destroy(AhHandle handle) {
  Ah* ah = Find(*state_, handle);
  if (ah == nullptr) return ENOENT;
  DestroyAh(*ah);
  return 0;
}

void DestroyAh(Ah& ah) {
  --ah.pd->users;
  Free(ah.host->core.ahs, ah);
}

int Core::AttachMulticast(QpHandle handle, const Gid& group, uint16_t lid) {
  Qp* qp = Find(*state_, handle);
  if (qp == nullptr) return EINVAL;
  if (const int error = CheckGroup(*qp, group, lid)) return error;
  if (qp->multicast_groups.size() >= kMaxGroupsOfAQp) return ENOMEM;
  AttachToGroup(*qp, group);
  return 0;
}

void AttachToGroup(Qp& qp, const Gid& group) {
  if (std::ranges::count(qp.multicast_groups, group) != 0) return;
  qp.multicast_groups.push_back(group);
  qp.host->core.fabric.Join(group, qp.host->index, qp.number);
}

bool DetachFromGroup(Qp& qp, const Gid& group) {
  if (std::erase(qp.multicast_groups, group) == 0) return false;
  qp.host->core.fabric.Leave(group, qp.host->index, qp.number);
  return true;
}

int Core::DetachMulticast(QpHandle handle, const Gid& group, uint16_t lid) {
  Qp* qp = Find(*state_, handle);
  if (qp == nullptr) return EINVAL;
  if (const int error = CheckGroup(*qp, group, lid)) return error;
  if (!DetachFromGroup(*qp, group)) {
    return sim::Report(
        *qp, MisuseKind::kBadCall,
        Format("QP %u is detached from a multicast group that it is not in", qp->number), EINVAL);
  }
  return 0;
}

}  // namespace simverbs::sim
