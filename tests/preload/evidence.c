// Goes wrong in the way that its first argument names. Those bugs that a search is to find need a
// failed ibv_alloc_pd.
#define _GNU_SOURCE
#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// NOLINTBEGIN(bugprone-command-processor, misc-no-recursion): the bugs are the point.
static volatile int zero = 0;
static char* volatile block = NULL;
static char** arguments = NULL;

static void check_failed(void) { abort(); }
static void old_bug(void) {
  if (zero == 0) check_failed();
}
static void new_bug(void) {
  if (zero < 1) check_failed();
}
static void assertion(void) { assert(zero == 1); }
static void trap(void) { raise(SIGTRAP); }
static void wild_write(void) { *block = 1; }

static void double_free(void) {
  block = malloc(8);
  free(block);
  free(block);
}

static void use_after_free(void) {
  block = malloc(8);
  free(block);
  *block = 1;
}

static void leak(void) {
  for (int i = 0; i < 100; ++i) block = malloc(8);
}

static void big_sum(void) { zero = (zero + INT_MAX) + (zero + 1); }

static void unset_byte(void) {
  block = malloc(8);
  if (*block == 'x') puts("x");
  free(block);
}

static void* add_one(void* unused) {
  zero = zero + 1;
  return unused;
}

static void race(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, add_one, NULL);
  add_one(NULL);
  pthread_join(thread, NULL);
}

static void recurse(void) {
  volatile char room[1024];
  room[0] = 0;
  if (zero == 0) recurse();
  zero = (unsigned char)room[0];
}

static void send_on(int number) {
  signal(number, SIG_DFL);
  kill(getpid(), number);
  pause();
}

static void* crash_in_thread(void* unused) {
  wild_write();
  return unused;
}

// The main thread gets the signal that the handler sends.
static void handled_in_a_thread(void) {
  pthread_t thread;
  signal(SIGSEGV, send_on);
  pthread_create(&thread, NULL, crash_in_thread, NULL);
  pthread_join(thread, NULL);
}

static void in_a_child(void (*work)(void)) {
  if (fork() == 0) {
    work();
    _exit(0);
  }
  wait(NULL);
}

static void be_ended(void) { raise(SIGTERM); }

static void many_then_one(void) {
  for (int i = 0; i < 1100; ++i) in_a_child(be_ended);
  for (int i = 0; i < 40; ++i) in_a_child(old_bug);
  in_a_child(wild_write);
}

// More kinds of death than there are notes for.
static void unlike_then_one(void) {
  static char name[16];
  program_invocation_short_name = name;
  for (int i = 0; i < 4200; ++i) {
    snprintf(name, sizeof name, "worker%d", i);
    in_a_child(be_ended);
  }
  in_a_child(wild_write);
}

static void crash_without_means(void) {
  const struct rlimit none = {0, 0};
  if (chdir("/") != 0) return;
  closefrom(0);
  setrlimit(RLIMIT_NOFILE, &none);
  setrlimit(RLIMIT_FSIZE, &none);
  wild_write();
}

static void unwatched(void) {
  signal(SIGCHLD, SIG_IGN);
  in_a_child(crash_without_means);
  in_a_child(trap);
  in_a_child(recurse);
}

// Each child runs the second argument, in an empty environment.
static char* no_variables[] = {NULL};
static void by_execle(void) { execle("/bin/sh", "sh", "-c", arguments[2], NULL, no_variables); }
static void by_execlp(void) {
  environ = NULL;
  execlp("sh", "sh", "-c", arguments[2], NULL);
}
static void by_spawn(void) {
  char* words[] = {"sh", "-c", arguments[2], NULL};
  posix_spawnp(NULL, "sh", NULL, NULL, words, no_variables);
  wait(NULL);
}
static void by_system(void) {
  environ = NULL;
  _exit(system(arguments[2]));
}
static void by_popen(void) {
  environ = NULL;
  pclose(popen(arguments[2], "w"));
}
static void start_in_each_way(void) {
  void (*const ways[])(void) = {by_execle, by_execlp, by_spawn, by_system, by_popen};
  for (size_t i = 0; i < sizeof ways / sizeof *ways; ++i) in_a_child(ways[i]);
}

static void* open_for_ever(void* fifo) { return open(fifo, O_RDONLY) < 0 ? fifo : NULL; }

static void cancel_in_open(void) {
  pthread_t thread;
  void* result = NULL;
  pthread_create(&thread, NULL, open_for_ever, arguments[2]);
  pthread_cancel(thread);
  pthread_join(thread, &result);
  puts(result == PTHREAD_CANCELED ? "cancelled" : "not cancelled");
}

static void count_devices(void) {
  int count = 0;
  clearenv();
  ibv_free_device_list(ibv_get_device_list(&count));
  printf("%d devices\n", count);
}

static int has_no_pd(void) {
  struct ibv_device** devices = ibv_get_device_list(NULL);
  struct ibv_context* context = ibv_open_device(devices[0]);
  struct ibv_pd* pd = ibv_alloc_pd(context);
  if (pd != NULL) ibv_dealloc_pd(pd);
  ibv_close_device(context);
  ibv_free_device_list(devices);
  return pd == NULL;
}

#ifdef OWN_HOOKS
void __sanitizer_report_error_summary(const char* summary) { fprintf(stderr, "own %s\n", summary); }
#endif

#define WAY(name) \
  if (strcmp(argv[1], #name) == 0) name()

int main(int argc, char** argv) {
  arguments = argv;
  if (argc < 2 || (strcmp(argv[argc - 1], "if-no-pd") == 0 && !has_no_pd())) return 0;
  WAY(old_bug);
  WAY(new_bug);
  WAY(assertion);
  WAY(trap);
  WAY(double_free);
  WAY(use_after_free);
  WAY(leak);
  WAY(big_sum);
  WAY(unset_byte);
  WAY(race);
  WAY(recurse);
  WAY(handled_in_a_thread);
  WAY(many_then_one);
  WAY(unlike_then_one);
  WAY(unwatched);
  WAY(start_in_each_way);
  WAY(cancel_in_open);
  WAY(count_devices);
  return 0;
}
// NOLINTEND(bugprone-command-processor, misc-no-recursion)
