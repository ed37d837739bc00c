"""Jobs that infer genes from landmarks."""
