"""Models from outside recsys: finding them by import path, changing their settings, and running Surprise's."""
