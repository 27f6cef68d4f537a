find_package(nlohmann_json 3.12 REQUIRED)
fusescope_library(driver PUBLIC fusescope_check fusescope_codegen fusescope_gpu fusescope_lower
                  PRIVATE nlohmann_json::nlohmann_json)
