// Where Soft-RoCE in Linux 6.1 departs from the specification or from real adapters. This is the
// only list: a test may expect something else of Soft-RoCE only by naming an entry here. The
// simulator has none.
#pragma once

namespace simverbs::conformance {

// clang-format off
enum class Deviation {         // What Soft-RoCE does                   What is expected elsewhere
  kGrhFlagOnRc,                // Sets the GRH flag on RC receives      No flag
  kRnrUsesUpRetries,           // RETRY_EXC_ERR with rnr_retry 7        Waits for ever
  kOversizeSendStatus,         // REM_OP_ERR and LOC_QP_OP_ERR          REM_INV_REQ_ERR and LOC_LEN_ERR
  kBadLkeyStatus,              // LOC_QP_OP_ERR                         LOC_PROT_ERR
  kImmediateBadRkeyStatus,     // The receive gets REM_ACCESS_ERR       LOC_ACCESS_ERR
  kInlineReadIsPosted,         // Posted, then LOC_PROT_ERR             May be EINVAL
  kNoAccessErrorEvent,         // Tells the responder nothing           QP_ACCESS_ERR
  kAtomicsCheckedAtPost,       // EINVAL if misaligned or short;        REM_INV_REQ_ERR; LOC_LEN_ERR
                               // takes a long one
  kRetryCountUnchecked,        // Keeps a count of 10                   3 bits
  kRetrySevenIsForEver,        // Never gives up                        Seven retries
  kReceiveInErrorWaits,        // Flushes it at the next modify         Flushes it at once
  kQueuesRoundUp,              // Holds 2^n - 1 requests                Exactly what cap says
  kNoCommunicationEvent,       // Says nothing of a packet in RTR       COMM_EST
  kCqSurvivesOverrun,          // The QP stays in RTS                   The CQ and its QPs fail
  kFailedSendIsNotSolicited,   // No notification                       Any failure notifies
  kWindowBoundsUnchecked,      // Allows all of the region              REM_ACCESS_ERR
  kBadInvalidateIsAcked,       // The sender sees success               REM_ACCESS_ERR
  kNoLastWqeEvent,             // No event                              QP_LAST_WQE_REACHED
  kOwnQkeyBitIgnored,          // Sends the posted Q_Key                Sends the QP's own
  kOversizeDatagramSucceeds,   // Success, and nothing is sent          LOC_LEN_ERR
  kShortDatagramReceiveStatus, // LOC_QP_OP_ERR                         LOC_LEN_ERR
  kFullBacklogMayReject,       // The kernel's CM may end the request   The client asks again
};
// clang-format on

}  // namespace simverbs::conformance
