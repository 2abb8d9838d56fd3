"""The ProjectNet target: a few learned steps, each followed by an iterative projection."""
