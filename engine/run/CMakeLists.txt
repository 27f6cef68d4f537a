fusescope_library(run PUBLIC fusescope_lower fusescope_cuda Threads::Threads)
