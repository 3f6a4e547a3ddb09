add_library(simverbs_trap MODULE
  addresses.cc bytes.cc chance.cc clocks.cc debugger.cc descriptors.cc dispatch.cc exec.cc futexes.cc
  identity.cc interposed.cc kernel.cc mappings.cc names.cc operands.cc output.cc paths.cc polls.cc proc_files.cc processes.cc
  signals.cc sockets.cc spins.cc start.cc tcp.cc timers.cc transfers.cc turns.cc udp.cc)
simverbs_configure(simverbs_trap)
# It takes only headers from these.
target_include_directories(simverbs_trap PRIVATE
  $<TARGET_PROPERTY:simverbs_sim_wire,INTERFACE_INCLUDE_DIRECTORIES>)
# It starts before libc and the sanitizers do, and runs in signal handlers. So it uses neither.
target_compile_options(simverbs_trap PRIVATE -O2 -fno-exceptions -fno-rtti -fno-stack-protector
  -fno-sanitize=all -fvisibility=hidden -fvisibility-inlines-hidden -fno-strict-aliasing -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS)
target_link_options(simverbs_trap PRIVATE -fno-sanitize=all LINKER:-z,initfirst LINKER:-z,now
  -static-libgcc LINKER:-Bsymbolic LINKER:--no-undefined LINKER:--as-needed)
target_link_libraries(simverbs_trap PRIVATE ${CMAKE_DL_LIBS})
set_source_files_properties(bytes.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON
  COMPILE_OPTIONS -fno-builtin)
set_target_properties(simverbs_trap PROPERTIES
  UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
  LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/lib/simverbs)
if(SIMVERBS_INSTALL)
  install(TARGETS simverbs_trap LIBRARY DESTINATION lib/simverbs)
endif()
