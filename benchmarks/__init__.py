"""Speed and accuracy beside other tools. Each module is a command: `python -m benchmarks.speed`."""
