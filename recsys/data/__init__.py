"""From files and frames to a `Dataset`, and from a `Dataset` to the arrays that solvers take."""
