find_path(BOOST_HEADERS boost/container/small_vector.hpp REQUIRED)
find_path(VMA_HEADERS vk_mem_alloc.h PATH_SUFFIXES vma REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(glslang CONFIG REQUIRED)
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
target_include_directories(pumice PUBLIC .)
target_include_directories(pumice SYSTEM PUBLIC ${BOOST_HEADERS} PRIVATE ${VMA_HEADERS})
target_link_libraries(
  pumice
  PUBLIC fmt::fmt
  PRIVATE glslang::glslang glslang::glslang-default-resource-limits Threads::Threads
          Vulkan::Headers ${CMAKE_DL_LIBS})
