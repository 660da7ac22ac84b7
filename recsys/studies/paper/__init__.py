"""A study in words and in tables for print. Nothing here needs Matplotlib."""
