"""The interior-point method, its central path and its derivatives. `layout.py` defines the symbols."""
