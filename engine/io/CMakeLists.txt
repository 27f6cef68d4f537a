find_package(nlohmann_json 3.12 REQUIRED)
fusescope_library(io PUBLIC fusescope_analysis fusescope_fusion fusescope_run PRIVATE nlohmann_json::nlohmann_json)
