"""What a treatment changed: the reference, expansion, z-scores and consensus."""
