// The simulated parts of /sys and /dev. The server keeps them as plain files, and each function
// here that takes a path gives libc that of the plain file.
#include <dirent.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>

#include "libc/cm_device.h"
#include "libc/next.h"
#include "session.h"

namespace simverbs::preload {
namespace {

bool IsSimulated(std::string_view path) {
  for (const char* start : {"/sys/class/infiniband", "/sys/class/misc/rdma_cm", "/dev/infiniband",
                            "/sys/class/net/simnet"}) {
    if (path.starts_with(start)) return true;
  }
  return path == "/sys/class/net" || path == "/sys/class/net/";
}

// The path that libc is to get. It lives until the end of the statement.
class RealPath {
 public:
  explicit RealPath(const char* path) : path_(path) {
    if (path == nullptr || path[0] != '/' || inside_simverbs || !IsSimulated(path)) return;
    Session session;
    const auto root = session.AskQuietly(wire::PrepareFiles{});
    // With no fabric the real devices stay hidden all the same.
    plain_ = (root.error == 0 ? root.value : "/proc/self/no-fabric") + path;
    path_ = plain_.c_str();
  }
  RealPath(const RealPath&) = delete;
  RealPath& operator=(const RealPath&) = delete;

  const char* get() const { return path_; }

 private:
  const char* path_;
  std::string plain_;
};

int Open(int folder, const char* path, int flags, va_list rest) {
  const bool has_mode = (flags & O_CREAT) != 0 || (flags & O_TMPFILE) == O_TMPFILE;
  const mode_t mode = has_mode ? va_arg(rest, mode_t) : 0;
  if (path != nullptr && path == kCmDevicePath && !inside_simverbs) return OpenCmDevice(flags);
  return SIMVERBS_NEXT(openat)(folder, RealPath(path).get(), flags, mode);
}

}  // namespace
}  // namespace simverbs::preload

using simverbs::preload::RealPath;

// NOLINTBEGIN(bugprone-macro-parentheses): these make declarations.
#define SIMVERBS_OPEN(name, folder, ...)                               \
  int name(__VA_ARGS__, int flags, ...) {                              \
    va_list rest;                                                      \
    va_start(rest, flags);                                             \
    const int fd = simverbs::preload::Open(folder, path, flags, rest); \
    va_end(rest);                                                      \
    return fd;                                                         \
  }

// Defines a function that passes its arguments on, with REAL_PATH in place of its `path`.
#define SIMVERBS_REDIRECT(result, name, parameters, arguments, ...) \
  result name parameters __VA_ARGS__ { return SIMVERBS_NEXT(name) arguments; }
#define REAL_PATH RealPath(path).get()
// NOLINTEND(bugprone-macro-parentheses)

extern "C" {

SIMVERBS_OPEN(open, AT_FDCWD, const char* path)
SIMVERBS_OPEN(open64, AT_FDCWD, const char* path)
SIMVERBS_OPEN(openat, folder, int folder, const char* path)
SIMVERBS_OPEN(openat64, folder, int folder, const char* path)

// What _FORTIFY_SOURCE turns an open with no mode into.
int __open_2(const char* path, int flags) { return open(path, flags); }
int __open64_2(const char* path, int flags) { return open(path, flags); }
int __openat_2(int folder, const char* path, int flags) { return openat(folder, path, flags); }
int __openat64_2(int folder, const char* path, int flags) { return openat(folder, path, flags); }

// clang-format off
SIMVERBS_REDIRECT(FILE*, fopen, (const char* path, const char* mode), (REAL_PATH, mode))
SIMVERBS_REDIRECT(FILE*, fopen64, (const char* path, const char* mode), (REAL_PATH, mode))
SIMVERBS_REDIRECT(DIR*, opendir, (const char* path), (REAL_PATH))
SIMVERBS_REDIRECT(int, chdir, (const char* path), (REAL_PATH), noexcept)
SIMVERBS_REDIRECT(int, access, (const char* path, int mode), (REAL_PATH, mode), noexcept)
SIMVERBS_REDIRECT(int, faccessat, (int folder, const char* path, int mode, int flags),
                  (folder, REAL_PATH, mode, flags), noexcept)
SIMVERBS_REDIRECT(int, stat, (const char* path, struct stat* out), (REAL_PATH, out), noexcept)
SIMVERBS_REDIRECT(int, lstat, (const char* path, struct stat* out), (REAL_PATH, out), noexcept)
SIMVERBS_REDIRECT(int, stat64, (const char* path, struct stat64* out), (REAL_PATH, out), noexcept)
SIMVERBS_REDIRECT(int, lstat64, (const char* path, struct stat64* out), (REAL_PATH, out), noexcept)
SIMVERBS_REDIRECT(int, fstatat, (int folder, const char* path, struct stat* out, int flags),
                  (folder, REAL_PATH, out, flags), noexcept)
SIMVERBS_REDIRECT(int, fstatat64, (int folder, const char* path, struct stat64* out, int flags),
                  (folder, REAL_PATH, out, flags), noexcept)
SIMVERBS_REDIRECT(int, statx,
                  (int folder, const char* path, int flags, unsigned mask, struct statx* out),
                  (folder, REAL_PATH, flags, mask, out), noexcept)
SIMVERBS_REDIRECT(ssize_t, readlink, (const char* path, char* out, size_t size),
                  (REAL_PATH, out, size), noexcept)
SIMVERBS_REDIRECT(char*, realpath, (const char* path, char* out), (REAL_PATH, out), noexcept)
SIMVERBS_REDIRECT(ssize_t, getxattr, (const char* path, const char* name, void* out, size_t size),
                  (REAL_PATH, name, out, size), noexcept)
SIMVERBS_REDIRECT(ssize_t, lgetxattr, (const char* path, const char* name, void* out, size_t size),
                  (REAL_PATH, name, out, size), noexcept)
SIMVERBS_REDIRECT(int, scandir,
                  (const char* path, dirent*** out, int (*keep)(const dirent*),
                   int (*compare)(const dirent**, const dirent**)),
                  (REAL_PATH, out, keep, compare))
SIMVERBS_REDIRECT(int, scandir64,
                  (const char* path, dirent64*** out, int (*keep)(const dirent64*),
                   int (*compare)(const dirent64**, const dirent64**)),
                  (REAL_PATH, out, keep, compare))
SIMVERBS_REDIRECT(int, glob,
                  (const char* path, int flags, int (*on_error)(const char*, int), glob_t* out),
                  (REAL_PATH, flags, on_error, out), noexcept)
// clang-format on

char* __realpath_chk(const char* path, char* out, size_t /*size*/) { return realpath(path, out); }

// What a program calls that was built against a glibc older than 2.33.
int __xstat(int /*version*/, const char* path, struct stat* out) { return stat(path, out); }
int __lxstat(int /*version*/, const char* path, struct stat* out) { return lstat(path, out); }
int __xstat64(int /*version*/, const char* path, struct stat64* out) { return stat64(path, out); }
int __lxstat64(int /*version*/, const char* path, struct stat64* out) { return lstat64(path, out); }

}  // extern "C"

#undef REAL_PATH
