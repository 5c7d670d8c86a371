find_package(CLI11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(pumice_cli ${sources})
target_link_libraries(pumice_cli PRIVATE pumice CLI11::CLI11 Threads::Threads)
compile_quickly(pumice_cli)
target_compile_definitions(pumice_cli PRIVATE PUMICE_VERSION="${PROJECT_VERSION}")

cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_LIBDIR BASE_DIRECTORY ${CMAKE_INSTALL_FULL_BINDIR}
           OUTPUT_VARIABLE to_libraries)
set_target_properties(
  pumice_cli
  PROPERTIES OUTPUT_NAME pumice
             BUILD_RPATH_USE_ORIGIN ON
             INSTALL_RPATH "$ORIGIN/${to_libraries};$ORIGIN/${to_libraries}/pumice")
install(TARGETS pumice_cli)
