"""The jobs on signatures: paths in, files and a report out."""
