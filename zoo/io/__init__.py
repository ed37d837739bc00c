"""Readers and writers. `reading.load_matrix` reads any input, and `writing.write_matrix` writes any output.

An input passes through these steps:

1. `compression`, then `text`, `raw_tables` or `hdf5` open it.
2. The reader of its format returns a `Matrix`. Plain tables go through `table_layout`, which uses `headers`, `columns`,
   `differential` and `long_format`. What they know of other tools' column names is in dialects.toml.
3. `row_filter` puts the genes in rows and removes the rows that are not genes.
4. `zoo.genes.aggregation` gives each gene one row, and `sample_filter` selects the samples.

`tables`, `labels` and `cls` read sample sheets.
"""
