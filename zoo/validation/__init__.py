"""Validates inputs and combines them into a Task: scale, missing values, duplicates, gene matching and pairing."""
