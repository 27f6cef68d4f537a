fusescope_test(io fusescope_io)
