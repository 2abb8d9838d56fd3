site_name: dslc
strict: true
validation:
  anchors: warn
nav:
  - Start: index.md
  - Tutorial: tutorial.md
  - Modelling:
      - The language: language.md
      - Data: data.md
      - CVXPY models: compiler.md
      - Integers: integers.md
  - From history to a plan:
      - History: history.md
      - Training: training.md
  - Using a layer:
      - The Python API: api.md
      - The command: command.md
      - Choosing a target: targets.md
      - Smoothing: smoothing.md
      - ProjectNet: projectnet.md
      - Losses: losses.md
      - Failures: failures.md
      - In PyTorch: pytorch.md
      - In NumPy and JAX: frameworks.md
      - Devices: devices.md
      - Saving: saving.md
      - From cvxpylayers, qpth or PyEPO: migrating.md
  - Inside:
      - The mathematics: mathematics.md
      - The architecture: architecture.md
  - Evidence:
      - Results: results.md
      - Benchmarks: benchmarks.md
      - Timings: timings.md
