site_name: dslc
strict: true
validation:
  anchors: warn
nav:
  - Start: index.md
  - Guide:
      - Tutorial: tutorial.md
      - Training: training.md
      - Choosing a target: targets.md
      - Smoothing: smoothing.md
      - Losses: losses.md
      - Integers: integers.md
      - Failures: failures.md
      - In PyTorch: pytorch.md
      - In NumPy and JAX: frameworks.md
      - From cvxpylayers, qpth or PyEPO: migrating.md
  - Reference:
      - The Python API: api.md
      - The command: command.md
      - CVXPY models: compiler.md
      - The language: language.md
      - Data: data.md
      - History: history.md
      - ProjectNet: projectnet.md
      - Devices: devices.md
      - Saving: saving.md
  - Internals:
      - The mathematics: mathematics.md
      - The architecture: architecture.md
      - Results: results.md
      - Benchmarks: benchmarks.md
