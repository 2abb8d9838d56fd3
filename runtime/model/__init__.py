"""A compiled model on arrays: arguments to theta, solves and derivatives, and the results."""
