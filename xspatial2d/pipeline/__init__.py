"""Every step of a fit that sees the response. The model, its baselines and each fold run them."""
