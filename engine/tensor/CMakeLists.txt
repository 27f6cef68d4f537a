fusescope_library(tensor PUBLIC fusescope_fusion Threads::Threads)
