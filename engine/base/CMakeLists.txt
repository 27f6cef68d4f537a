fusescope_library(base)
