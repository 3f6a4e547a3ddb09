// Regular files and their names.
#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>

#include "differential/behaviours/fixture.h"

namespace simverbs::deterministic_test {
namespace {

std::chrono::nanoseconds ModificationTime(int fd) {
  struct stat status {};
  EXPECT_EQ(fstat(fd, &status), 0);
  return status.st_mtim.tv_sec * 1s + status.st_mtim.tv_nsec * 1ns;
}

TEST(Files, ALoopThatReadsOneLetsAnotherThreadChangeIt) {
  const int fd = fileno(std::tmpfile());
  WriteAll(fd, "0");
  const auto other = Soon([fd] { EXPECT_EQ(pwrite(fd, "1", 1, 0), 1); });
  std::string content = "0";
  while (content == "0") {
    lseek(fd, 0, SEEK_SET);
    content = ReadSome(fd);
  }
  EXPECT_EQ(content, "1");
}

TEST(Files, AWriteSetsTheModificationTimeToThePresent) {
  // Linux stamps a file by the coarse clock, or by a later reading of the fine one.
  const int fd = fileno(std::tmpfile());
  for (int round = 0; round < 2; ++round) {
    std::this_thread::sleep_for(50ms);
    timespec before{};
    clock_gettime(CLOCK_REALTIME_COARSE, &before);
    WriteAll(fd, "x");
    const auto modified = ModificationTime(fd);
    EXPECT_GE(modified, before.tv_sec * 1s + before.tv_nsec * 1ns);
    EXPECT_LE(modified, std::chrono::system_clock::now().time_since_epoch());
  }
}

TEST(Files, ANameWithAProcessIdIsTheSameFileHoweverItIsReached) {
  const std::string name = "simverbs-behaviour." + std::to_string(getpid());
  const std::filesystem::path path = "/tmp/" + name;
  ASSERT_EQ(ErrorOf(open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0600)), 0);
  const auto is_the_file = [&](const auto& entry) { return entry.path() == path; };
  EXPECT_TRUE(std::ranges::any_of(std::filesystem::directory_iterator("/tmp"), is_the_file));
  EXPECT_EQ(ErrorOf(faccessat(open("/tmp", O_DIRECTORY), name.c_str(), F_OK, 0)), 0);
  EXPECT_EQ(chdir("/tmp"), 0);
  EXPECT_EQ(ErrorOf(access(name.c_str(), F_OK)), 0);
  EXPECT_EQ(unlink(path.c_str()), 0);
}

}  // namespace
}  // namespace simverbs::deterministic_test
