# The libcuda.so.1 of simverbs-run --gpus. It has a folder to itself, which goes on LD_LIBRARY_PATH.
add_library(simverbs_libcuda SHARED contexts.cc devices.cc lookup.cc memory.cc)
simverbs_configure(simverbs_libcuda)
simverbs_hide_cxx_runtime(simverbs_libcuda)
target_link_libraries(simverbs_libcuda PRIVATE
  simverbs::sim_channel $<TARGET_FILE:simverbs_preload> ${CMAKE_DL_LIBS})
target_link_options(simverbs_libcuda PRIVATE LINKER:-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
add_dependencies(simverbs_libcuda simverbs_preload)
set_target_properties(simverbs_libcuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
  UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map INSTALL_RPATH $ORIGIN/..
  LIBRARY_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/lib/simverbs/cuda)
if(SIMVERBS_INSTALL)
  install(TARGETS simverbs_libcuda LIBRARY DESTINATION lib/simverbs/cuda)
endif()
