"""The PyTorch layers and losses."""
