// For LD_PRELOAD. Control verbs sleep, as they do while an adapter's firmware carries them out.
#include <dlfcn.h>
#include <rdma/rdma_cma.h>

#include <chrono>
#include <thread>

namespace {

template <typename Result, typename... Arguments>
Result Slowly(const char* name, Arguments... arguments) {
  std::this_thread::sleep_for(std::chrono::microseconds(300));
  return reinterpret_cast<Result (*)(Arguments...)>(dlsym(RTLD_NEXT, name))(arguments...);
}

}  // namespace

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* addr, size_t length, uint64_t iova, unsigned access) {
  return Slowly<ibv_mr*>(__func__, pd, addr, length, iova, access);
}

int ibv_dereg_mr(ibv_mr* mr) { return Slowly<int>(__func__, mr); }

int rdma_create_qp(rdma_cm_id* id, ibv_pd* pd, ibv_qp_init_attr* qp_init_attr) {
  return Slowly<int>(__func__, id, pd, qp_init_attr);
}

void rdma_destroy_qp(rdma_cm_id* id) { Slowly<void>(__func__, id); }

int rdma_connect(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Slowly<int>(__func__, id, conn_param);
}

int rdma_accept(rdma_cm_id* id, rdma_conn_param* conn_param) {
  return Slowly<int>(__func__, id, conn_param);
}

int rdma_disconnect(rdma_cm_id* id) { return Slowly<int>(__func__, id); }
