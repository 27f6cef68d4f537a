find_package(nlohmann_json 3.12 REQUIRED)
fusescope_library(model PUBLIC fusescope_analysis fusescope_driver fusescope_formats fusescope_launch
  PRIVATE nlohmann_json::nlohmann_json)
