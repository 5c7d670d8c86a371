find_path(BOOST_HEADERS boost/container/small_vector.hpp REQUIRED)
find_path(VMA_HEADERS vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
find_package(libdeflate CONFIG REQUIRED)
find_package(miniz CONFIG REQUIRED)
find_package(Threads REQUIRED)
find_package(VulkanHeaders CONFIG REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE shaders CONFIGURE_DEPENDS *.glsl)

set(embed ${PROJECT_SOURCE_DIR}/cmake/EmbedShaders.cmake)
add_custom_command(
  OUTPUT shader_files.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${CMAKE_CURRENT_SOURCE_DIR} -DOUTPUT=shader_files.cpp -P ${embed}
  DEPENDS ${shaders} ${embed})

add_library(pumice SHARED ${sources} shader_files.cpp)
add_library(pumice::pumice ALIAS pumice)
compile_quickly(pumice)
# These name the fields of different schemas alike.
file(GLOB readers formats/pte*.cpp)
set_source_files_properties(${readers} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_sources(
  pumice PUBLIC FILE_SET HEADERS BASE_DIRS ../include FILES ../include/pumice.h ../include/pumice.hpp)
# The bindings and tests use the inner headers. An installed package has only the two above.
target_include_directories(pumice PUBLIC $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}>)
target_include_directories(
  pumice SYSTEM PUBLIC $<BUILD_INTERFACE:${BOOST_HEADERS}> PRIVATE ${VMA_HEADERS})
target_link_libraries(
  pumice
  PUBLIC $<BUILD_INTERFACE:fmt::fmt>
  PRIVATE glslang::glslang glslang::glslang-default-resource-limits libdeflate::libdeflate_shared
          miniz::miniz Threads::Threads Vulkan::Headers ${CMAKE_DL_LIBS})
