simverbs_executable(script_fuzzer SOURCES script_fuzzer.cc LIBRARIES simverbs::sim_hooks)
simverbs_executable(server_fuzzer SOURCES server_fuzzer.cc
                    LIBRARIES simverbs::protocol simverbs::sim simverbs::testing)
foreach(fuzzer script_fuzzer server_fuzzer)
  target_link_options(${fuzzer} PRIVATE -fsanitize=fuzzer)
endforeach()
