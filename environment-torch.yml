# For the Python module and its tests. `./dev python` creates it, apart from the tool chain.
name: fusescope-torch
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pytorch-cpu=2.13.0=cpu_generic*
  - numpy=2
  - transformers=5.17.0
  - timm=1.0.27
