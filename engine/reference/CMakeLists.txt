# It links nothing of schedules or kernels, so it cannot share their mistakes.
fusescope_library(reference PUBLIC fusescope_tensor)
