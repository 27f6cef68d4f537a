# In a folder of its own, where only the programs below find it.
add_library(stand_in_driver SHARED stand_in_driver.cpp)
set_target_properties(stand_in_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
target_include_directories(stand_in_driver SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})

add_executable(replaying_worker replaying_worker.cpp)
set_target_properties(replaying_worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/tests)
# It is started for every input, which a sanitizer would make ten times slower.
target_compile_options(replaying_worker PRIVATE -fno-sanitize=all)
target_link_options(replaying_worker PRIVATE -fno-sanitize=all)

add_library(fusescope_parsers STATIC console.cpp files.cpp mutate.cpp parsers.cpp worker_messages.cpp)
target_link_libraries(fusescope_parsers PUBLIC fusescope_cli fusescope_workspace stand_in_driver)
target_include_directories(fusescope_parsers PUBLIC ${PROJECT_SOURCE_DIR}/test)
target_compile_definitions(fusescope_parsers PRIVATE REPLAYING_WORKER="$<TARGET_FILE:replaying_worker>")
target_compile_options(fusescope_parsers PRIVATE -O0)
add_dependencies(fusescope_parsers replaying_worker)

fusescope_test(parsers fusescope_parsers)

# Compiled in every build, so that it cannot rot; only Clang has the library that makes a program of it.
add_library(libfuzzer_entry OBJECT libfuzzer_entry.cpp)
target_link_libraries(libfuzzer_entry PUBLIC fusescope_parsers)
if(FUSESCOPE_LIBFUZZER)
  add_executable(fuzz_parsers)
  target_link_libraries(fuzz_parsers PRIVATE libfuzzer_entry)
  target_link_options(fuzz_parsers PRIVATE -fsanitize=fuzzer)
endif()
