// Declares a fusion, schedules it, runs it on its own data, and prints the kernel.
#include <fusescope/fusescope.h>

#include <iostream>

namespace fs = fusescope::v1;

int main() try {
  const fs::Fusion fusion = fs::Fusion::declare(R"(
      size M = 2; size N = 3
      input x f32[M, N]
      m = mean(x, axes=[1], keepdim=true)
      y = sub(x, m)
      output y)")
                                .with_step("parallelize y 0 BIDx")
                                .with_auto();

  const fs::Tensor x = fs::Tensor::of("f32", {2, 3}, {1, 2, 3, 10, 20, 60});
  const fs::Report report = fs::Runner().run(fusion, fs::Device::Sim, {{"x", x}});
  for (const fs::Error& error : report.errors()) std::cerr << error.what() << '\n';
  if (report.verdict() != fs::Verdict::Right) return 1;

  std::cout << "y =";
  for (const double value : report.output("y").values()) std::cout << ' ' << value;
  std::cout << "\n\n" << fusion.cuda();
} catch (const fs::Error& error) {
  std::cerr << error.what() << '\n';
  return 2;
}
