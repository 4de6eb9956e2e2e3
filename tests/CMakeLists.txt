set(MGMT_OPTIMIZE -O0)
add_compile_definitions(MGMT_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                        MGMT_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY "${CMAKE_BINARY_DIR}/tests")

mgmt_headers(test ${MGMT_PROTO_HEADERS} "${CMAKE_CURRENT_SOURCE_DIR}/support/catch.h")
mgmt_library(test_support FOLDERS support HEADERS test USES base)

if(Catch2_VERSION VERSION_LESS 3)
  add_library(test_main STATIC support/main.cc)
else()
  add_library(test_main INTERFACE)
  target_link_libraries(test_main INTERFACE Catch2::Catch2WithMain)
endif()

# mgmt_test(NAME FOLDER library... [TAGS tag...]) builds FOLDER's files into the program NAME_test.
# Each tag becomes a test of its own, so that long waits overlap, and one more runs the rest.
function(mgmt_test name folder)
  cmake_parse_arguments(arg "" "" TAGS ${ARGN})
  mgmt_sources(sources ${folder})
  add_executable(${name}_test ${sources} "${PROJECT_SOURCE_DIR}/cmake/headers.cc")
  mgmt_compile(${name}_test test)
  target_link_libraries(${name}_test PRIVATE test_main ${arg_UNPARSED_ARGUMENTS} test_support
                        ${MGMT_SHARED_RUNTIME})
  foreach(tag IN LISTS arg_TAGS)
    add_test(NAME ${name}_${tag} COMMAND ${name}_test "[${tag}]")
    string(APPEND rest "~[${tag}]")
  endforeach()
  add_test(NAME ${name} COMMAND ${name}_test ${rest})
endfunction()

mgmt_test(base base base)
mgmt_test(storage storage storage)
mgmt_test(oci providers/oci oci emulator)
mgmt_library(private_slurm FOLDERS private_slurm HEADERS test USES slurm test_support)
mgmt_test(slurm providers/slurm private_slurm)
mgmt_test(slurm_changes providers/slurm/changes private_slurm agent TAGS lists jobs)
mgmt_test(slurm_model slurm_model private_slurm simulation loop)
mgmt_test(config daemon/config config)
mgmt_test(site_conf site_conf config)
mgmt_test(accounting accounting private_slurm config TAGS lists history routes)
mgmt_test(agents daemon/agents agents)
mgmt_test(client client client)
add_dependencies(client_test mgmt)
mgmt_test(agent agent agent agents)
mgmt_test(emulator sandbox/cloud emulator)
mgmt_test(sandbox sandbox sandbox)
add_dependencies(agent_test mgmt-agent)
mgmt_test(loop daemon/loop loop)
mgmt_test(reconcilers reconcilers simulation loop)
mgmt_test(daemon daemon daemon)
add_dependencies(daemon_test programs)
mgmt_test(nodes nodes daemon client)
add_dependencies(nodes_test mgmt mgmtd)

mgmt_library(fixture FOLDERS fixture HEADERS test USES test_support)
add_dependencies(fixture programs)
set_source_files_properties(fixture/failures.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            SKIP_UNITY_BUILD_INCLUSION ON)
mgmt_test(e2e e2e fixture TAGS clusters actions)
mgmt_test(setup setup fixture daemon TAGS steps failures built-ins)
mgmt_test(roles roles config slurm)
mgmt_test(roles_hosts roles/hosts fixture daemon TAGS upgrade source)
mgmt_test(rehearsal sandbox/rehearsal fixture)
mgmt_test(declared declared fixture services)
mgmt_test(site_section site_section fixture)
mgmt_test(accounting_e2e accounting/e2e fixture TAGS federation)
mgmt_test(users users fixture daemon agent TAGS cluster)
mgmt_test(scenarios scenarios fixture TAGS lifecycle controls cloud capacity unconfirmed
          adoption permanent load sets short-pool rejections)
add_test(NAME conformance COMMAND "${CMAKE_CURRENT_SOURCE_DIR}/conformance/run" test "${PROJECT_BINARY_DIR}/bin")
# The longest start first, also where ctest has no times from an earlier run.
set_tests_properties(e2e scenarios scenarios_lifecycle scenarios_controls scenarios_capacity
                     scenarios_cloud scenarios_short-pool scenarios_unconfirmed slurm
                     PROPERTIES COST 100)

# Not a test: `./run bench` runs it.
mgmt_sources(sources bench)
add_executable(bench ${sources} "${PROJECT_SOURCE_DIR}/cmake/headers.cc")
mgmt_compile(bench test)
target_link_libraries(bench PRIVATE test_main fixture ${MGMT_SHARED_RUNTIME})

add_subdirectory(simulation)
