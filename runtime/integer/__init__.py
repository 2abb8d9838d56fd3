"""Integer optima. Every point that a solver gives is checked, and so is every bound that can be."""
