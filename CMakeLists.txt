# The native library. `python -m torch_xpu_linalg build` sets these options from the installed torch
# and oneAPI runtime.
cmake_minimum_required(VERSION 3.20)
project(torch_xpu_linalg LANGUAGES CXX)

set(TORCH_ROOT "" CACHE PATH "The directory of the torch package")
set(TORCH_CXX11_ABI 1 CACHE STRING "torch's _GLIBCXX_USE_CXX11_ABI")
set(ONEAPI_ROOT "" CACHE PATH "The prefix that holds oneAPI's include/ and lib/")
set(ONEAPI_LIBRARIES "" CACHE STRING "The runtime's libraries, by full path: their names are versioned")
option(USE_XPU "torch was built with XPU, which changes the layout of its dispatch stubs" OFF)
option(TXL_HOST_DEVICE "Serve the host device in place of XPU" OFF)
option(TXL_HAS_ONEDNN "Build the ops that need oneDNN" OFF)

if(NOT USE_XPU AND NOT TXL_HOST_DEVICE)
  message(FATAL_ERROR "Set USE_XPU for an XPU build of torch, or TXL_HOST_DEVICE for any other.")
endif()

set(OPS_DIR "${PROJECT_SOURCE_DIR}/src/ATen/native/xpu")
file(GLOB_RECURSE SOURCES CONFIGURE_DEPENDS "${OPS_DIR}/*.cpp")
list(FILTER SOURCES EXCLUDE REGEX "/xpu/sycl/kernels/")
if(NOT TXL_HAS_ONEDNN)
  list(FILTER SOURCES EXCLUDE REGEX "/xpu/onednn/")
endif()
if(TXL_HOST_DEVICE)
  file(GLOB HOST_SOURCES CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/host/*.cpp")
  list(APPEND SOURCES ${HOST_SOURCES})
endif()

# Device kernels are compiled at run time, so the library carries their text.
file(GLOB_RECURSE KERNELS CONFIGURE_DEPENDS RELATIVE "${OPS_DIR}/sycl/kernels" "${OPS_DIR}/sycl/kernels/*")
set(EMBEDDED_SOURCES "")
foreach(name IN LISTS KERNELS)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${OPS_DIR}/sycl/kernels/${name}")
  file(READ "${OPS_DIR}/sycl/kernels/${name}" text)
  string(APPEND EMBEDDED_SOURCES "{\"${name}\", R\"txl_source(${text})txl_source\"},\n")
endforeach()
configure_file("${OPS_DIR}/EmbeddedSources.cpp.in" EmbeddedSources.cpp @ONLY)

# A target of its own, so that the XPU branch can be compiled where it can't be linked.
add_library(objects OBJECT ${SOURCES} "${PROJECT_BINARY_DIR}/EmbeddedSources.cpp")
set_target_properties(objects PROPERTIES
  CXX_STANDARD 20
  CXX_SCAN_FOR_MODULES OFF
  CXX_VISIBILITY_PRESET hidden
  POSITION_INDEPENDENT_CODE ON
  VISIBILITY_INLINES_HIDDEN ON)
target_include_directories(objects PRIVATE src)
target_include_directories(objects SYSTEM PRIVATE "${TORCH_ROOT}/include" "${ONEAPI_ROOT}/include")
target_compile_definitions(objects PRIVATE
  AT_PER_OPERATOR_HEADERS
  MKL_ILP64
  NDEBUG
  SYCL_DISABLE_FSYCL_SYCLHPP_WARNING
  _GLIBCXX_USE_CXX11_ABI=${TORCH_CXX11_ABI}
  $<$<BOOL:${USE_XPU}>:USE_XPU>
  $<$<BOOL:${TXL_HOST_DEVICE}>:TXL_HOST_DEVICE>
  $<$<BOOL:${TXL_HAS_ONEDNN}>:TXL_HAS_ONEDNN>)
# This code only launches work, and users wait for it to compile.
target_compile_options(objects PRIVATE -O1 -Wall)

add_library(torch_xpu_linalg MODULE $<TARGET_OBJECTS:objects>)
set(TORCH_LIBRARIES c10 torch_cpu)
if(NOT TXL_HOST_DEVICE)
  list(APPEND TORCH_LIBRARIES c10_xpu)
endif()
list(TRANSFORM TORCH_LIBRARIES REPLACE "(.+)" "${TORCH_ROOT}/lib/lib\\1.so")
# oneMKL's layers find each other's symbols only if all of them are loaded with us.
target_link_options(torch_xpu_linalg PRIVATE "LINKER:--no-as-needed" "LINKER:--no-undefined")
# An RPATH, unlike a RUNPATH, also finds the runtime's own dependencies, and beats LD_LIBRARY_PATH.
target_link_options(torch_xpu_linalg PRIVATE "LINKER:--disable-new-dtags")
target_link_libraries(torch_xpu_linalg PRIVATE ${ONEAPI_LIBRARIES} ${TORCH_LIBRARIES})
