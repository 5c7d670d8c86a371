# The readers and the planners, under libFuzzer, ASan and UBSan. Nothing here opens a device.
find_package(miniz CONFIG REQUIRED)

if(NOT PUMICE_FUZZ)
  # This only tells clang-tidy how to read the sources.
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(pumice_fuzz OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(pumice_fuzz PRIVATE pumice miniz::miniz)
  compile_quickly(pumice_fuzz)
  return()
endif()

find_package(fmt CONFIG REQUIRED)
find_package(libdeflate CONFIG REQUIRED)

set(library ${PROJECT_SOURCE_DIR}/src)
set(folders base expr formats graph kernels ops runtime)
list(TRANSFORM folders REPLACE ".+" "${library}/\\0/*.cpp")
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp ${folders})
list(FILTER sources EXCLUDE REGEX "/(eager|executable|matrix_speed|merger|model|plan|replay|tuning)\\.cpp$")
list(APPEND sources ${library}/gpu/complaints.cpp)

add_executable(pumice_fuzz ${sources})
compile_quickly(pumice_fuzz <ops/call.h> <kernels/shader.h>)
list(FILTER sources INCLUDE REGEX "formats/pte")
set_source_files_properties(${sources} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(pumice_fuzz PRIVATE ${library})
target_include_directories(pumice_fuzz SYSTEM PRIVATE ${BOOST_HEADERS})
target_link_libraries(pumice_fuzz PRIVATE fmt::fmt libdeflate::libdeflate_shared miniz::miniz)

set(sanitizers -fsanitize=address,undefined,fuzzer)
set(ignored ${CMAKE_CURRENT_SOURCE_DIR}/uninstrumented.txt)
target_compile_options(
  pumice_fuzz PRIVATE ${sanitizers} -fno-sanitize-recover=all -fsanitize-ignorelist=${ignored}
  -fsanitize-coverage-ignorelist=${ignored} -gline-tables-only -ffunction-sections)
# The linker drops the functions that call src/gpu, since the fuzzer reaches none.
target_link_options(pumice_fuzz PRIVATE ${sanitizers} LINKER:--gc-sections,-z,start-stop-gc)
