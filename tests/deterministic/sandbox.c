// Runs a command under a seccomp filter. With "docker" it refuses, of the calls that could matter
// to a deterministic run, what Docker's default profile does. With "old-kernel" it has no syscall
// user dispatch.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define REFUSE(value, error)                          \
  BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (value), 0, 1), \
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define ALLOW_ALL_BUT(call) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (call), 1, 0), ALLOW

static struct sock_filter docker[] = {
    LOAD(nr),
    REFUSE(SYS_clone3, ENOSYS),
    REFUSE(SYS_io_uring_setup, EPERM),
    REFUSE(SYS_kcmp, EPERM),
    REFUSE(SYS_mount, EPERM),
    REFUSE(SYS_perf_event_open, EPERM),
    REFUSE(SYS_pidfd_getfd, EPERM),
    REFUSE(SYS_ptrace, EPERM),
    REFUSE(SYS_setns, EPERM),
    REFUSE(SYS_unshare, EPERM),
    REFUSE(SYS_userfaultfd, EPERM),
    ALLOW_ALL_BUT(SYS_personality),
    LOAD(args[0]),
    REFUSE(ADDR_NO_RANDOMIZE, EPERM),
    ALLOW,
};

static struct sock_filter old_kernel[] = {
    LOAD(nr), ALLOW_ALL_BUT(SYS_prctl), LOAD(args[0]), REFUSE(PR_SET_SYSCALL_USER_DISPATCH, EINVAL),
    ALLOW,
};

int main(int argc, char** argv) {
  if (argc < 3) return 2;
  struct sock_fprog program = {sizeof docker / sizeof *docker, docker};
  if (strcmp(argv[1], "old-kernel") == 0)
    program = (struct sock_fprog){sizeof old_kernel / sizeof *old_kernel, old_kernel};
  if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
      prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0)
    execvp(argv[2], argv + 2);
  perror("sandbox");
  return 126;
}
