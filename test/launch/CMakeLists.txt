# test/python/native_test.py loads it in place of the driver.
add_library(stub_driver SHARED stub_driver.cpp)
target_link_libraries(stub_driver PRIVATE fusescope_base)
target_include_directories(stub_driver SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
target_link_options(stub_driver PRIVATE LINKER:-soname,libcuda.so.1)
set_target_properties(stub_driver PROPERTIES NO_SONAME ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
