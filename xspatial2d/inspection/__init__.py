"""What a model's predictions and accuracy depend on: its features and its ranges."""
