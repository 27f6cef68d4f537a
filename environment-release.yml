# What builds the package and checks an installation. `./dev` creates it, apart from the tool chain.
name: fusescope-release
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rattler-build=0.63
  - patchelf
  - wheel
  - check-jsonschema
  - zsh
  - fish
