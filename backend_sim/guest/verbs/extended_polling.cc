// ibv_start_poll and its kin, on top of the plain poll. The CQ's own mutex is held from a start
// that succeeds to the end.
#include "verbs/entry_points.h"

namespace simverbs::preload {
namespace {

ibv_wc& Current(ibv_cq_ex* cq) { return reinterpret_cast<ExtendedCq*>(cq)->current; }
Time& CurrentTime(ibv_cq_ex* cq) { return reinterpret_cast<ExtendedCq*>(cq)->current_time; }

uint64_t WallClockTimestamp(ibv_cq_ex* cq) {
  return static_cast<uint64_t>(connection.status_page.load()->epoch_ns + CurrentTime(cq).count());
}

int NextPoll(ibv_cq_ex* cq) {
  const int count = PollCq(ibv_cq_ex_to_cq(cq), 1, &Current(cq), &CurrentTime(cq));
  if (count != 1) return count == 0 ? ENOENT : -count;
  cq->status = Current(cq).status;
  cq->wr_id = Current(cq).wr_id;
  return 0;
}

void EndPoll(ibv_cq_ex* cq) { pthread_mutex_unlock(&cq->mutex); }

int StartPoll(ibv_cq_ex* cq, ibv_poll_cq_attr* attr) {
  if (attr != nullptr && attr->comp_mask != 0) return EINVAL;
  pthread_mutex_lock(&cq->mutex);
  const int error = NextPoll(cq);
  if (error != 0) EndPoll(cq);
  return error;
}

}  // namespace

void AddPollingCalls(ibv_cq_ex& cq) {
  cq.start_poll = StartPoll;
  cq.next_poll = NextPoll;
  cq.end_poll = EndPoll;
  cq.read_opcode = [](ibv_cq_ex* from) { return Current(from).opcode; };
  cq.read_vendor_err = [](ibv_cq_ex* from) { return Current(from).vendor_err; };
  cq.read_byte_len = [](ibv_cq_ex* from) { return Current(from).byte_len; };
  cq.read_imm_data = [](ibv_cq_ex* from) { return Current(from).imm_data; };
  cq.read_qp_num = [](ibv_cq_ex* from) { return Current(from).qp_num; };
  cq.read_src_qp = [](ibv_cq_ex* from) { return Current(from).src_qp; };
  cq.read_wc_flags = [](ibv_cq_ex* from) { return Current(from).wc_flags; };
  cq.read_slid = [](ibv_cq_ex* from) { return uint32_t{Current(from).slid}; };
  cq.read_completion_ts = [](ibv_cq_ex* from) {
    return static_cast<uint64_t>(CurrentTime(from).count());
  };
  cq.read_completion_wallclock_ns = WallClockTimestamp;
  cq.read_sl = [](ibv_cq_ex* from) { return Current(from).sl; };
  cq.read_dlid_path_bits = [](ibv_cq_ex* from) { return Current(from).dlid_path_bits; };
}

}  // namespace simverbs::preload
