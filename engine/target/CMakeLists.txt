fusescope_library(target PUBLIC fusescope_base)
