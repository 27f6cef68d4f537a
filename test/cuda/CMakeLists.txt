fusescope_test(cuda fusescope_cuda)
