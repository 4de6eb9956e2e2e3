# The program needs nothing but an old glibc, where dlopen is still in libdl.
add_executable(mgmt-nvml main.cc)
target_compile_options(mgmt-nvml PRIVATE -O2 -fno-exceptions)
target_link_options(mgmt-nvml PRIVATE -s -Wl,--wrap=__libc_start_main)
target_link_libraries(mgmt-nvml PRIVATE -Wl,--push-state,--no-as-needed,-l:libdl.so.2,--pop-state)
set_target_properties(mgmt-nvml PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${CMAKE_CURRENT_BINARY_DIR}")

# ccache would not notice that the included program has changed.
add_library(nvml_program STATIC program.cc)
add_dependencies(nvml_program mgmt-nvml)
set_target_properties(nvml_program PROPERTIES CXX_COMPILER_LAUNCHER "")
target_compile_options(nvml_program PRIVATE "-Wa,-I${CMAKE_CURRENT_BINARY_DIR}")
set_source_files_properties(program.cc PROPERTIES OBJECT_DEPENDS "${CMAKE_CURRENT_BINARY_DIR}/mgmt-nvml")
