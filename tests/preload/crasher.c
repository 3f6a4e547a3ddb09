// Dies in the way that its argument names, if it is given no protection domain.
#include <infiniband/verbs.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static sigjmp_buf way_out;

static void raise_again(int number) {
  signal(number, SIG_DFL);
  raise(number);
}
static void exit_quietly(int number) { _exit(number == 0); }
static void recover(int number) { siglongjmp(way_out, number); }

static unsigned handle_of(const volatile struct ibv_pd* pd) { return pd->handle; }

static int recurse(int depth) {  // NOLINT(misc-no-recursion)
  const volatile char room[4096] = {0};
  return depth < 0 ? 0 : recurse(depth + 1) + room[0];
}

int main(int argc, char** argv) {
  const char* way = argc > 1 ? argv[1] : "";
  if (strcmp(way, "raise") == 0) signal(SIGSEGV, raise_again);
  if (strcmp(way, "exit") == 0) signal(SIGSEGV, exit_quietly);
  if (strcmp(way, "recover") == 0) signal(SIGSEGV, recover);
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  if (pd == NULL && strcmp(way, "overflow") == 0) return recurse(0);
  if (pd == NULL && strcmp(way, "leak") == 0) return 0;
  if (pd == NULL && strcmp(way, "pipe") == 0) raise(SIGPIPE);
  if (sigsetjmp(way_out, 1) == 0 && handle_of(pd) != 0) ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  return 0;
}
