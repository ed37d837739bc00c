"""Gene identifiers: parsing, the gene table, matching between files, and aggregation of probes."""
