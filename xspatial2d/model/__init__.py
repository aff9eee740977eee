"""The public `Model` and `Models`: a facade over the pipeline, prediction and validation."""
