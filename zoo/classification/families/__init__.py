"""The stock classifiers of the tournament, one family in each module."""
