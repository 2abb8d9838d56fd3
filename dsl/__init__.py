"""The modelling language: text and data files to a CVXPY problem."""
