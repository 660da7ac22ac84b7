"""recsys and its peers side by side: `python -m experiments.benchmark [WORD...]`.

With words, only the rows whose title or table's name has one of them are run again.
"""
