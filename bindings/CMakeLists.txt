# The Python package's extension modules.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)

function(ask_python variable expression)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c "from importlib.metadata import *; print(${expression})"
    OUTPUT_VARIABLE ${variable} OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  return(PROPAGATE ${variable})
endfunction()

# Not find_package(Torch), which demands the CUDA toolkit from anyone with PyPI's torch.
ask_python(torch_folder "distribution('torch').locate_file('torch')")
ask_python(torch_version "version('torch')")
ask_python(nanobind_ROOT "distribution('nanobind').locate_file('nanobind/cmake')")
find_package(nanobind CONFIG REQUIRED)

function(add_module name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  nanobind_add_module(${name} NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
  target_link_libraries(${name} PRIVATE pumice)
  if(NOT SKBUILD)
    # A checkout imports the package where it lies, and may be moved.
    set(package ${PROJECT_SOURCE_DIR}/python/pumice)
    file(RELATIVE_PATH to_library ${package} ${PROJECT_BINARY_DIR}/src)
    set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package}
                                             BUILD_RPATH $ORIGIN/${to_library})
  endif()
endfunction()

add_module(_runtime python)
target_compile_definitions(_runtime PRIVATE PUMICE_TORCH_VERSION="${torch_version}")

add_module(_torch torch)
target_compile_definitions(_torch PRIVATE AT_PER_OPERATOR_HEADERS)
compile_quickly(_torch)
set_source_files_properties(torch/autocast.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(_torch SYSTEM PRIVATE ${torch_folder}/include)
target_link_directories(_torch PRIVATE ${torch_folder}/lib)
target_link_libraries(_torch PRIVATE c10 torch_cpu torch_python)

if(SKBUILD)
  set_target_properties(_runtime _torch PROPERTIES INSTALL_RPATH "$ORIGIN/lib;$ORIGIN/lib/pumice")
  install(TARGETS _runtime _torch LIBRARY DESTINATION .)
endif()
