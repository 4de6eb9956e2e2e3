find_package(CURL REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(prometheus-cpp REQUIRED)
find_package(Catch2 REQUIRED)
find_program(PROTOC protoc REQUIRED)
find_program(GRPC_CPP_PLUGIN grpc_cpp_plugin REQUIRED)

# Debian's build of cpp-httplib fixes these options, and its users must agree.
add_library(httplib INTERFACE)
target_link_libraries(httplib INTERFACE cpp-httplib)
add_compile_definitions(CPPHTTPLIB_OPENSSL_SUPPORT CPPHTTPLIB_ZLIB_SUPPORT CPPHTTPLIB_BROTLI_SUPPORT)

# gRPC, Protobuf, Abseil and OpenSSL are chosen per program, not per library: hooks start five
# times faster from a static program, and the agent must run on any image.
find_library(GRPC_ARCHIVE libgrpc.a REQUIRED)
cmake_path(GET GRPC_ARCHIVE PARENT_PATH library_dir)
file(GLOB absl_archives "${library_dir}/libabsl_*.a")
file(GLOB absl_objects "${library_dir}/libabsl_*.so")
list(FILTER absl_archives EXCLUDE REGEX "test|mock|flags")
list(FILTER absl_objects EXCLUDE REGEX "test|mock|flags")
set(MGMT_STATIC_RUNTIME -static -Wl,--start-group grpc++ grpc gpr upb address_sorting re2 cares z
    protobuf ssl crypto zstd ${absl_archives} -Wl,--end-group)
set(MGMT_SHARED_RUNTIME grpc++ grpc gpr protobuf ssl crypto ${absl_objects})
