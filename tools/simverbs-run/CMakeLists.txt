find_package(CLI11 REQUIRED)

simverbs_executable(simverbs-run
  SOURCES main.cc program.cc request.cc verdict.cc
  LIBRARIES simverbs::output simverbs::sim_hooks CLI11::CLI11)
# CLI11 is slow to compile, and nothing here is hot.
target_compile_options(simverbs-run PRIVATE -O0)
target_compile_definitions(simverbs-run PRIVATE SIMVERBS_VERSION="${PROJECT_VERSION}"
                           SIMVERBS_PRELOAD="../lib/simverbs/$<TARGET_FILE_NAME:simverbs_preload>")
add_dependencies(simverbs-run simverbs_preload)

if(SIMVERBS_INSTALL)
  install(TARGETS simverbs-run RUNTIME DESTINATION bin)
  install(FILES simverbs-run.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
endif()
