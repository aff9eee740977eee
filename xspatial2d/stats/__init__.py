"""Statistics of samples that models, SOH and evaluation share."""
