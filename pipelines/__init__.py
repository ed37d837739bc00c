"""The jobs, the command line, tracking and reports."""
