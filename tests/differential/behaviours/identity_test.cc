// What a process can find out about itself.
#include <dirent.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/rseq.h>
#include <sys/syscall.h>

#include <fstream>
#include <set>

#include "differential/behaviours/fixture.h"

namespace simverbs::deterministic_test {
namespace {

// Whether the set with that key, such as "SigBlk:", holds the signal.
bool StatusShows(const std::string& key, int signal) {
  std::ifstream status("/proc/" + std::to_string(getpid()) + "/status");
  for (std::string word; status >> word;) {
    if (word != key) continue;
    uint64_t set = 0;
    status >> std::hex >> set;
    return ((set >> (signal - 1)) & 1) != 0;
  }
  ADD_FAILURE() << "there is no " << key;
  return false;
}

uint64_t StartTimeInTicks() {
  std::ifstream stat("/proc/self/stat");
  std::string field;
  for (int number = 1; number <= 22; ++number) stat >> field;
  return std::stoull(field);
}

TEST(Identity, AProcessStartedAfterTheBootAndBeforeItsChild) {
  const uint64_t start = StartTimeInTicks();
  EXPECT_GT(start, 0U);
  std::this_thread::sleep_for(30ms);
  EXPECT_EQ(WaitStatusOf(InChild([start] { return StartTimeInTicks() > start ? 0 : 1; })), 0);
}

TEST(Identity, CapgetKnowsTheIdOfTheProcess) {
  __user_cap_header_struct header{_LINUX_CAPABILITY_VERSION_3, getpid()};
  std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> sets{};
  EXPECT_EQ(ErrorOf(syscall(SYS_capget, &header, sets.data())), 0);
}

TEST(Identity, EachThreadIsAFolderInProc) {
  std::jthread([] {
    std::set<std::string> folders;
    DIR* const tasks = opendir("/proc/self/task");
    ASSERT_NE(tasks, nullptr);
    while (const dirent* entry = readdir(tasks)) {
      if (entry->d_type == DT_DIR && entry->d_name[0] != '.') folders.insert(entry->d_name);
    }
    closedir(tasks);
    EXPECT_EQ(folders, (std::set{std::to_string(getpid()), std::to_string(gettid())}));
  }).join();
}

TEST(Identity, TheStatusInProcHasTheSignalSets) {
  sigset_t blocked;
  sigemptyset(&blocked);
  sigaddset(&blocked, SIGUSR1);
  sigaddset(&blocked, SIGUSR2);
  sigprocmask(SIG_SETMASK, &blocked, nullptr);
  signal(SIGHUP, SIG_IGN);
  signal(SIGTERM, [](int /*signal*/) {});
  raise(SIGUSR1);
  kill(getpid(), SIGUSR2);
  EXPECT_TRUE(StatusShows("SigBlk:", SIGUSR1));
  EXPECT_FALSE(StatusShows("SigBlk:", SIGTERM));
  EXPECT_TRUE(StatusShows("SigPnd:", SIGUSR1));
  EXPECT_FALSE(StatusShows("SigPnd:", SIGUSR2));
  EXPECT_TRUE(StatusShows("ShdPnd:", SIGUSR2));
  EXPECT_TRUE(StatusShows("SigIgn:", SIGHUP));
  EXPECT_TRUE(StatusShows("SigCgt:", SIGTERM));
  EXPECT_FALSE(StatusShows("SigCgt:", SIGRTMAX - 1));
}

TEST(Identity, APinnedThreadIsOnItsProcessor) {
  cpu_set_t allowed;
  ASSERT_EQ(sched_getaffinity(0, sizeof allowed, &allowed), 0);
  for (int processor = 0; processor < CPU_SETSIZE; ++processor) {
    if (!CPU_ISSET(processor, &allowed)) continue;
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(processor, &one);
    ASSERT_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    EXPECT_EQ(sched_getcpu(), processor);
    // A size of 0 says that glibc has registered no area for restartable sequences.
    if (__rseq_size == 0) continue;
    const char* const area = static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset;
    EXPECT_EQ(reinterpret_cast<const volatile rseq*>(area)->cpu_id, processor);
  }
}

}  // namespace
}  // namespace simverbs::deterministic_test
