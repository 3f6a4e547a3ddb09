find_package(CLI11 REQUIRED)

simverbs_executable(rping
  SOURCES command_line.cc help.cc main.cc
          mesh/commands.cc mesh/merge.cc mesh/real.cc mesh/simulated.cc
  LIBRARIES simverbs::mesh_report simverbs::mesh_simulated simverbs::ping absl::strings
            absl::str_format CLI11::CLI11)
# CLI11 is slow to compile, and runs once.
target_compile_options(rping PRIVATE -O0)

# The installed name works in the build folder too, so the manual's commands work in both.
add_custom_command(TARGET rping POST_BUILD VERBATIM
  COMMAND ${CMAKE_COMMAND} -E create_symlink rping $<TARGET_FILE_DIR:rping>/simverbs-rping)

if(SIMVERBS_INSTALL)
  # Under its own name, so that it never replaces the rping of rdmacm-utils.
  install(PROGRAMS $<TARGET_FILE:rping> TYPE BIN RENAME ${SIMVERBS_RPING_NAME})
  install(FILES rping.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1 RENAME ${SIMVERBS_RPING_NAME}.1)
  install(FILES completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
          RENAME ${SIMVERBS_RPING_NAME})
endif()
