# isl's pkg-config file names a folder that does not exist.
find_library(ISL_LIBRARY isl REQUIRED)
find_path(ISL_INCLUDE isl/ctx.h REQUIRED)

fusescope_library(analysis PUBLIC fusescope_lower PRIVATE fusescope_codegen fusescope_sim ${ISL_LIBRARY} Threads::Threads)
target_include_directories(fusescope_analysis SYSTEM PRIVATE ${ISL_INCLUDE})
