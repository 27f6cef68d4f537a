fusescope_library(run PUBLIC $<TARGET_NAME_IF_EXISTS:fusescope_lower> $<TARGET_NAME_IF_EXISTS:fusescope_schedule>
  fusescope_cuda fusescope_fusion Threads::Threads)
