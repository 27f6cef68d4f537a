# The native part of the Python module. It uses Python's stable ABI and reaches PyTorch only through Python, so one
# build serves every version of both.
find_package(Python 3.11 REQUIRED COMPONENTS Development.SABIModule)
Python_add_library(fusescope_native MODULE USE_SABI 3.11 native.cpp)
target_link_libraries(fusescope_native PRIVATE fusescope_launch)
# The process has loaded a libstdc++ before, which may be older.
target_link_options(fusescope_native PRIVATE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL,--strip-debug)
set_target_properties(fusescope_native PROPERTIES
  CXX_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
