// The entry points that rdma-core has gained since release 44. A program may bring a newer library
// than the one whose headers this was built with, so each is declared here under a name of its own.
#include <infiniband/verbs.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "verbs/proxies.h"

namespace simverbs::preload {

// The start of struct ibv_mr_init_attr.
struct MrInitAttr {
  size_t length;
  int access;
  uint64_t comp_mask;
  uint64_t iova;
  void* addr;
  int fd;
  uint64_t fd_offset;
};

constexpr uint64_t kHasIova = 1;
constexpr uint64_t kHasAddress = 2;
constexpr uint64_t kHasDescriptor = 4;
constexpr uint64_t kHasOffset = 8;

ibv_mr* RegisterMrEx(ibv_pd* pd, const MrInitAttr* attr) __asm__("ibv_reg_mr_ex");
ibv_mr* RegisterMrEx(ibv_pd* pd, const MrInitAttr* attr) {
  if (attr->comp_mask == (kHasIova | kHasDescriptor | kHasOffset))
    return ibv_reg_dmabuf_mr(pd, attr->fd_offset, attr->length, attr->iova, attr->fd, attr->access);
  if ((attr->comp_mask & ~kHasIova) != kHasAddress) {
    errno = EOPNOTSUPP;
    return nullptr;
  }
  const uint64_t iova =
      (attr->comp_mask & kHasIova) != 0 ? attr->iova : reinterpret_cast<uintptr_t>(attr->addr);
  return ibv_reg_mr_iova2(pd, attr->addr, attr->length, iova, static_cast<unsigned>(attr->access));
}

// Our buffers are plain pages, so the handle of one is its address.
void* AllocateBuffer(ibv_pd* pd, size_t size, void** handle) __asm__("ibv_alloc_buf");
void* AllocateBuffer(ibv_pd* /*pd*/, size_t size, void** handle) {
  const int error = posix_memalign(handle, static_cast<size_t>(getpagesize()), size);
  if (error == 0) return *handle;
  errno = error;
  return nullptr;
}

void FreeBuffer(void* handle) __asm__("ibv_free_buf");
void FreeBuffer(void* handle) { std::free(handle); }

ibv_mr* RegisterBuffer(ibv_pd* pd, void* handle, void* address, size_t length,
                       int access) __asm__("ibv_reg_buf_mr");
ibv_mr* RegisterBuffer(ibv_pd* pd, void* /*handle*/, void* address, size_t length, int access) {
  return ibv_reg_mr_iova2(pd, address, length, reinterpret_cast<uintptr_t>(address),
                          static_cast<unsigned>(access));
}

// In units of 100 Mb/s. As in mlx5_ib_query_port_speed_from_port, a port that is down has 0.
int QueryPortSpeed(ibv_context* context, uint32_t port,
                   uint64_t* speed) __asm__("ibv_query_port_speed");
int QueryPortSpeed(ibv_context* context, uint32_t port, uint64_t* speed) {
  if (!NicOf(context).tells_port_speed) return errno = EOPNOTSUPP;
  ibv_port_attr attr{};
  if (port > UINT8_MAX) return errno = EINVAL;
  if (const int error = ibv_query_port(context, static_cast<uint8_t>(port), &attr)) return error;
  *speed = attr.state == IBV_PORT_ACTIVE ? 1000 : 0;
  return 0;
}

// A refusal looks at no argument, so it declares none.
#define SIMVERBS_REFUSE(result, name)                    \
  auto Refuse_##name()->decltype(result) __asm__(#name); \
  auto Refuse_##name()->decltype(result) {               \
    errno = EOPNOTSUPP;                                  \
    return result;                                       \
  }

SIMVERBS_REFUSE(static_cast<void*>(nullptr), ibv_alloc_dmah)
SIMVERBS_REFUSE(static_cast<void*>(nullptr), ibv_create_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, _ibv_query_comp_cntr_caps)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_dealloc_dmah)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_destroy_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_inc_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_inc_err_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_qp_attach_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_read_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_read_err_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_set_comp_cntr)
SIMVERBS_REFUSE(EOPNOTSUPP, ibv_set_err_comp_cntr)
SIMVERBS_REFUSE(-1, ibv_dm_export_dmabuf_fd)
SIMVERBS_REFUSE(-1, ibv_export_buf_dmabuf_fd)

}  // namespace simverbs::preload
