"""The default model: a Gaussian process on covariates, neighbourhoods and location."""
