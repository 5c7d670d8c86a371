find_package(GTest CONFIG REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice_tests ${sources})
target_link_libraries(pumice_tests PRIVATE pumice GTest::gmock GTest::gtest_main)
compile_quickly(pumice_tests <gmock/gmock.h>)

find_package(VulkanHeaders CONFIG REQUIRED)
add_library(faulty_driver MODULE layer/faulty_driver.cpp)
target_link_libraries(faulty_driver PRIVATE Vulkan::Headers)
