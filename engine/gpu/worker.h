#pragma once

namespace fusescope {

/// `fusescope worker`: serves a `Gpu` on standard input and output until the input ends. Returns the
/// exit status. It ends after a kernel's fault too, since CUDA is then unusable in this process.
int worker_main();

/// The same on two open files, without taking over the process's own.
int serve_worker(int input, int output);

}  // namespace fusescope
