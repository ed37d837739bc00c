"""The pages and figures that jobs leave for people to read."""
