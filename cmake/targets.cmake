# The settings that every target of the project shares.

function(simverbs_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  # A target sees its own folder, and no other but through what it links.
  target_include_directories(${target} PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wconversion -Wno-sign-conversion
                         $<$<BOOL:${SIMVERBS_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
    # g++ 12 sees an overlap in every "literal" + std::string, and an unset member where an exception
    # would undo a nested aggregate. The lanes with clang and the newest g++ keep both checks.
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-maybe-uninitialized)
  endif()
  if(SIMVERBS_SANITIZE)
    target_compile_options(${target} PRIVATE -fsanitize=${SIMVERBS_SANITIZE}
                           -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${SIMVERBS_SANITIZE})
  endif()
  if(SIMVERBS_BUILD_FUZZERS)
    target_compile_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
    target_link_options(${target} PRIVATE -fsanitize=fuzzer-no-link)
  endif()
  target_compile_definitions(${target} PRIVATE SIMVERBS_VERSION="${simverbs_VERSION}")
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
endfunction()

# For a library that is loaded into users' programs. A C program then gets no C++ runtime from it,
# and a C++ program keeps its own, which may be newer. A sanitizer's runtime needs the shared one.
function(simverbs_hide_cxx_runtime target)
  target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT SIMVERBS_SANITIZE)
    target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc LINKER:--as-needed
                        LINKER:--gc-sections)
  endif()
endfunction()

# simverbs_library(NAME [INTERNAL] [HOT] SOURCES ... [PUBLIC ...] [PRIVATE ...]) makes simverbs::NAME.
# Those who link it see two folders beside the caller: include/, which is installed, and internal/,
# which is only for the project. That is what keeps the dependency arrows. An INTERNAL library is not
# installed at all, and HOT has g++ inline more.
function(simverbs_library name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "INTERNAL;HOT" "" "SOURCES;PUBLIC;PRIVATE")
  set(target simverbs_${name})
  add_library(${target} STATIC ${ARG_SOURCES})
  add_library(simverbs::${name} ALIAS ${target})
  simverbs_configure(${target})
  target_link_libraries(${target} PUBLIC ${ARG_PUBLIC} PRIVATE ${ARG_PRIVATE})
  # Each library is one translation unit, so that the data path inlines across its files.
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON
                        UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
  target_compile_options(${target} PRIVATE -fno-semantic-interposition)
  if(ARG_HOT AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    target_compile_options(${target} PRIVATE --param=max-inline-insns-auto=200
                           --param=max-inline-insns-single=300 --param=inline-unit-growth=400
                           --param=large-function-growth=1000 --param=large-stack-frame-growth=10000)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
    target_include_directories(${target} PUBLIC
                               $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>
                               $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  endif()
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/internal)
    target_include_directories(${target} PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/internal>)
  endif()
  if(SIMVERBS_INSTALL AND NOT ARG_INTERNAL)
    # The mocks are exported on their own, so that only their users need GoogleTest.
    if(name STREQUAL testing)
      install(TARGETS ${target} EXPORT simverbs-testing)
    else()
      install(TARGETS ${target} EXPORT simverbs-targets)
    endif()
    if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/include)
      install(DIRECTORY include/ TYPE INCLUDE)
    endif()
  endif()
endfunction()

# simverbs_executable(NAME SOURCES ... LIBRARIES ...) puts NAME in the build's bin folder.
function(simverbs_executable name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "" "" "SOURCES;LIBRARIES")
  add_executable(${name} ${ARG_SOURCES})
  simverbs_configure(${name})
  target_link_libraries(${name} PRIVATE ${ARG_LIBRARIES})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${simverbs_BINARY_DIR}/bin
                        UNITY_BUILD ${SIMVERBS_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 0)
endfunction()

# simverbs_see_inside(TARGET FOLDER...) lets a test include the private headers in those folders.
function(simverbs_see_inside target)
  list(TRANSFORM ARGN PREPEND ${simverbs_SOURCE_DIR}/)
  target_include_directories(${target} PRIVATE ${ARGN})
endfunction()
