find_package(nlohmann_json 3.12 REQUIRED)
fusescope_test(dependences fusescope_io fusescope_viz nlohmann_json::nlohmann_json)
