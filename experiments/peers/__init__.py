"""Other people's libraries and programs, as the benchmark runs them.

Each function takes the data and then any settings, in the peer's own words, and leaves the others at the peer's
defaults. It returns the seconds of each part of the work, such as "fit" and "predict", and the test "error".
A peer that is not installed raises ModuleNotFoundError.
"""

THREADS = 2  # for every peer that can use them, and for recsys
