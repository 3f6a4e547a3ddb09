// Preloaded in the guest, this makes Soft-RoCE answer as other drivers do. Like irdma, it sets no
// flag for its type 2 windows, and leaves a QP's address vector empty. It also claims eight ports.
#include <dlfcn.h>
#include <infiniband/verbs.h>

namespace {

template <typename Function>
Function* Real(const char* name) {
  return reinterpret_cast<Function*>(dlvsym(RTLD_NEXT, name, "IBVERBS_1.1"));
}

}  // namespace

extern "C" int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
  const int result = Real<decltype(ibv_query_device)>("ibv_query_device")(context, attr);
  attr->device_cap_flags &= ~(IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B);
  attr->phys_port_cnt = 8;
  return result;
}

extern "C" int ibv_query_qp(ibv_qp* qp, ibv_qp_attr* attr, int mask, ibv_qp_init_attr* init) {
  const int result = Real<decltype(ibv_query_qp)>("ibv_query_qp")(qp, attr, mask, init);
  attr->ah_attr = {};
  return result;
}
