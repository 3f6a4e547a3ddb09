#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "simverbs/errno_names.h"
#include "tools/simverbs-run/program.h"
#include "tools/simverbs-run/verdict.h"

namespace simverbs::tools::runner {
namespace {

namespace fs = std::filesystem;

void Prepend(const char* variable, const std::string& item) {
  const char* old = std::getenv(variable);
  setenv(variable, (old != nullptr && *old != '\0' ? item + ":" + old : item).c_str(), 1);
}

int Run(const Request& request) {
  std::error_code error;
  std::string library = (fs::read_symlink("/proc/self/exe", error).parent_path() / SIMVERBS_PRELOAD)
                            .lexically_normal();
  if (!fs::exists(library, error)) return Complain("cannot find " + library, kBadUsage);
  std::string folder = fs::absolute(fs::temp_directory_path(error) / "simverbs-run.XXXXXX", error);
  if (mkdtemp(folder.data()) == nullptr ||
      !(std::ofstream(folder + preload::kSettingsFile) << request.settings << std::flush))
    return Complain("cannot write in " + folder + ": " + DescribeErrno(errno), kBadUsage);
  // LD_PRELOAD has no way to quote these.
  if (library.find_first_of(" :") != std::string::npos) {
    fs::create_symlink(library, folder + "/preload.so", error);
    library = folder + "/preload.so";
  }
  setenv(preload::kFolderVariable, folder.c_str(), 1);
  Prepend("LD_PRELOAD", library);
  // g++'s AddressSanitizer otherwise insists on being the first library.
  Prepend("ASAN_OPTIONS", "verify_asan_link_order=0");

  const int wait_status = RunProgram(request.command);
  std::ifstream journal(folder + preload::kJournalFile);
  const bool passed = Judge(journal, request);
  fs::remove_all(folder, error);
  return wait_status == 0 && !passed ? 1 : EndLike(wait_status);
}

}  // namespace
}  // namespace simverbs::tools::runner

int main(int argc, char** argv) {
  using simverbs::tools::runner::Request;
  const auto parsed = simverbs::tools::runner::ParseRequest({argv, static_cast<size_t>(argc)});
  const auto* request = std::get_if<Request>(&parsed);
  return request != nullptr ? simverbs::tools::runner::Run(*request) : *std::get_if<int>(&parsed);
}
