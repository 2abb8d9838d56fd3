"""Why an instance has no optimum: the constraints that conflict, or the variables that run away."""
