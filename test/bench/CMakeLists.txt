# Not a test, since its figures depend on the machine. Run build/tests/bench_engine from the project's root.
add_executable(bench_engine engine_bench.cpp)
target_link_libraries(bench_engine PRIVATE fusescope_io fusescope_search fusescope_viz)
target_include_directories(bench_engine PRIVATE ${PROJECT_SOURCE_DIR}/test)
set_target_properties(bench_engine PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
