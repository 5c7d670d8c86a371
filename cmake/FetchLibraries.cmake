# `pip install` gets the C++ libraries itself, and lays the package out as `cmake --install` does.
set(libraries ${PROJECT_BINARY_DIR}/libraries)
execute_process(
  COMMAND ${Python_EXECUTABLE} tools/install_conda.py ${libraries} tools/conda-libraries.txt
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)
list(PREPEND CMAKE_PREFIX_PATH ${libraries})
set(CMAKE_INSTALL_LIBDIR lib)
