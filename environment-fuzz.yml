# Clang and libFuzzer, for `./dev fuzz`. The libraries and the C++ library's version are those of environment.yml.
name: fusescope-fuzz
channels:
  - conda-forge
  - nodefaults
dependencies:
  - clangxx=22
  - compiler-rt=22
  - lld=22
  - llvm-tools=22
  - libstdcxx-devel_linux-64=14
  - libgcc-devel_linux-64=14
  - sysroot_linux-64=2.28
