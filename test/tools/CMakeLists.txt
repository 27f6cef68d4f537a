find_package(Python REQUIRED)
add_test(NAME tools.Layers COMMAND Python::Interpreter -B ${CMAKE_CURRENT_SOURCE_DIR}/layers_test.py)
set_tests_properties(tools.Layers PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_SOURCE_DIR}/tools)
