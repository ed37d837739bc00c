"""What each model type stores: type tags, keys and enum values, declared apart from the names used in code."""
